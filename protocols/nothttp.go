package protocols

import "net/http"

// NotHTTP is the HTTPDecoder of the stream protocol that it names. It claims all HTTP at that protocol's hosts, only to refuse it.
type NotHTTP string

// Recognise claims every request.
func (NotHTTP) Recognise(*Request) Claim { return Claim{Recognised: true} }

// Decode returns an action that no rule of the protocol allows.
func (name NotHTTP) Decode(*Request) []Action {
	a := Unclassified(string(name), "?", "this is HTTP, and the rule is for the "+string(name)+" protocol")
	a.MustBeListed = true
	return []Action{a}
}

// Refuse responds in plain text.
func (NotHTTP) Refuse(_ *Request, why Refusal, _ http.Header) (int, []byte) {
	return why.Status, []byte(why.Text())
}
