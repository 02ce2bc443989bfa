package model

import (
	"encoding/json"
	"net/http"

	"verbot/protocols"
)

// An errorResponse has the members of every API's error.
type errorResponse struct {
	Type   string      `json:"type,omitempty"`
	Status int         `json:"status,omitempty"`
	Error  errorDetail `json:"error"`
}

type errorDetail struct {
	Type    string `json:"type,omitempty"`
	Code    int    `json:"code,omitempty"`
	Status  string `json:"status,omitempty"`
	Message string `json:"message"`
}

// Refuse returns an error in the form of the request's API.
func (Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	kind, status := "api_error", "UNAVAILABLE"
	if !why.IsUpstreamError() {
		kind, status = "permission_error", "PERMISSION_DENIED"
		h.Set("X-Should-Retry", "false")
	}
	f := errorResponse{Error: errorDetail{Type: kind, Message: why.Message}}
	switch matchRoute(r).api {
	case anthropic:
		f.Type = "error"
	case gemini:
		f.Error = errorDetail{Code: why.Status, Status: status, Message: why.Message}
	case openAI:
	}
	return protocols.RefuseInJSON(why, h, f)
}

// RefuseMessage returns an error event of the Responses API.
func (Decoder) RefuseMessage(_ *protocols.Request, why protocols.Refusal) []byte {
	f := errorResponse{Type: "error", Status: why.Status, Error: errorDetail{Type: "api_error", Message: why.Message}}
	if !why.IsUpstreamError() {
		// Codex gives up at once on a 400. After a 403 it tries five times more, and then as often over HTTP.
		f.Status, f.Error.Type = http.StatusBadRequest, "permission_error"
	}
	message, _ := json.Marshal(f) // it has only strings and numbers
	return message
}
