package protocols

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Request is an HTTP request as the guest sent it. It never holds a real secret.
type Request struct {
	To     Endpoint
	Method string
	// Host is the Host header. It, Path and Query are byte for byte as on the wire, the last without the "?".
	Host, Path, Query string
	Header            http.Header
	// Body is as much of the body's start as has been read, with its Content-Encoding undone.
	Body []byte
	// Partial says that Body is not all of it.
	Partial bool
	// Message says that Body is one message of the WebSocket that this request has opened.
	Message bool
}

// Upgrade returns the protocol that the request asks to switch to, in lower case, or "".
// An offer of h2c does not count: it is never passed on, and clients carry on without it.
func (r *Request) Upgrade() string {
	upgrade := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	if upgrade == "h2c" || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return ""
	}
	return upgrade
}
