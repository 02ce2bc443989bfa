package protocols

import (
	"encoding/json"
	"net/http"
	"strings"
)

// A Refusal is why a request gets no response from the server.
type Refusal struct {
	// Status is 403, or 502 where something has failed.
	Status  int
	Message string
	// Actions are those of the request, and Action is the one that was refused, if one was.
	Actions []Action
	Action  *Action
}

// IsUpstreamError reports whether something has gone wrong, so that the request may pass if it is sent again.
func (r Refusal) IsUpstreamError() bool { return r.Status != http.StatusForbidden }

// Text returns the message as plain text, with each of its parts on a line.
func (r Refusal) Text() string {
	return strings.ReplaceAll(r.Message, "; verbot: ", "\nverbot: ") + "\n"
}

// RefuseInJSON returns what an HTTPDecoder's Refuse does, for a body that holds only text, numbers and valid JSON.
func RefuseInJSON[Body any](why Refusal, h http.Header, body Body) (int, []byte) {
	h.Set("Content-Type", "application/json")
	encoded, _ := json.Marshal(body) // such a body always can be
	return why.Status, encoded
}
