package protocols

import (
	"io"
	"net/http"
)

// A Masker is an HTTPDecoder whose servers put secrets in ordinary responses. It is also given the requests to a host
// that has a credential, though no rule names its protocol there.
type Masker interface {
	// MaskNeeds returns how much of a request's body Mask needs.
	MaskNeeds(*Request) BodyNeed
	// Mask returns nil if the response can hold no secret that the decoder knows. It refuses with a *RefusalError.
	// certain says that a rule or the credential shows the host to be one of the decoder's servers.
	Mask(r *Request, certain bool) (Mask, error)
}

// A Mask takes the secrets out of one response.
type Mask interface {
	// Apply may change a response's header. It returns nil, or a function that changes the body as it comes.
	Apply(h http.Header, seal SealLink) func(body io.Reader) io.Reader
}

// A SealLink returns a URL with a placeholder for the value of one parameter. The guest can follow that link, and
// can do nothing else with the placeholder.
type SealLink func(link, param string) string
