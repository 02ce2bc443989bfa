package protocols

import "net/http"

// A Decoder reads the requests of one protocol that runs over HTTP. It is given only requests to hosts for
// which a rule names it, and is safe for concurrent use.
type Decoder interface {
	// Verbs returns the verbs that a rule may list. It may leave out those that a glob is far from matching.
	Verbs(glob string) []string
	// Recognise looks at a request's head, and says whether it is the decoder's.
	Recognise(*Request) Claim
	// Decode returns at least one action for a request that it has recognised.
	Decode(*Request) []Action
	// Refuse puts a message into the protocol's form of an error with this status, and returns the body.
	Refuse(r *Request, status int, message string, h http.Header) []byte
}

// A Claim is a decoder's answer to a request's head. The zero Claim leaves the request alone.
type Claim struct {
	Mine bool
	// Body asks for the whole body before Decode is called.
	Body bool
	// Yields leaves the request to any other decoder that claims it. It must follow from the host alone,
	// or a guest could choose which rules judge it.
	Yields bool
}
