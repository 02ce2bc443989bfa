package protocols

// A Delegator is an HTTPDecoder whose servers may respond with requests that they have signed themselves, for the client
// to send to another host. A forge does so for Git LFS.
type Delegator interface {
	// Delegations returns nil, or a function that finds those requests in the body of a successful response to r.
	Delegations(r *Request) func(body []byte) []Request
}
