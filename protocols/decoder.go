package protocols

import (
	"context"
	"io"
	"net/http"
)

// An HTTPDecoder reads the requests of one protocol that runs over HTTP. It is given only requests to hosts for
// which a rule names it, and is safe for concurrent use.
type HTTPDecoder interface {
	// Recognise looks at a request's head, and says whether it is the decoder's.
	Recognise(*Request) Claim
	// Decode returns at least one action for a request that it has recognised.
	Decode(*Request) []Action
	// Refuse returns a refusal in the form that the protocol's clients print.
	Refuse(r *Request, why Refusal, h http.Header) (status int, body []byte)
}

// Decoders has a policy's decoders by their protocols' names. A stream protocol is in both maps: see NotHTTP.
type Decoders struct {
	HTTP   map[string]HTTPDecoder
	Stream map[string]StreamDecoder
	// Evidence is what traces keep for them.
	Evidence []Evidence
}

// A Claim is a decoder's judgement of a request's head. The zero Claim leaves the request alone.
type Claim struct {
	Recognised bool
	// Body is how much of the body Decode needs.
	Body BodyNeed
	// Yields leaves the request to another decoder that claims it, if a rule of that protocol decides it.
	Yields bool
}

// A BodyNeed is an amount of a request's body.
type BodyNeed uint8

// The needs.
const (
	NoBody BodyNeed = iota
	BodyStart
	WholeBody
)

// An Inspector is an HTTPDecoder that can replace assumed actions with proven ones. It is called only where the
// assumed ones would be refused. It returns nil to let them stand.
type Inspector interface {
	Inspect(ctx context.Context, r *Request, m Upstream) ([]Action, error)
}

// A Screener is an HTTPDecoder that checks what an allowed request would fetch. It refuses with a *RefusalError.
// The filter may be nil.
type Screener interface {
	Screen(ctx context.Context, r *Request, m Upstream) (*Filter, error)
}

// A ResponseObserver is an HTTPDecoder that learns from the head of each response, before the guest gets it.
type ResponseObserver interface {
	ObserveResponse(r *Request, status int, h http.Header)
}

// An Upstream is what the proxy provides to a decoder for one live request. It holds no secret.
type Upstream interface {
	// Allows reports whether the policy would allow the request with these actions in place of the decoder's.
	Allows([]Action) bool
	// Denies reports whether the policy would refuse them without asking the user.
	Denies([]Action) bool
	// Body stores the whole body, and returns it with its Content-Encoding undone.
	Body() (*io.SectionReader, error)
	// Query sends a request that changes nothing. To the request's own host it goes with the request's credential,
	// once Allows or the verdict has said yes; to another, only if the policy allows it.
	Query(ctx context.Context, query *Request) (*http.Response, error)
}

// A RefusalError is a screener's refusal.
type RefusalError struct {
	// By is the setting that it follows from.
	By, Reason string
}

func (o *RefusalError) Error() string { return o.Reason }

// A Filter changes a request and its response.
type Filter struct {
	// Request changes the header that is sent.
	Request func(http.Header)
	// Response is given a successful response's header. It returns nil, or a function that changes the whole body.
	Response func(http.Header) func(body []byte) ([]byte, error)
	// Stream, if set, is given that header first. It returns nil, or a function that changes the body as it comes, in place of Response.
	Stream func(http.Header) func(body io.Reader) io.Reader
}
