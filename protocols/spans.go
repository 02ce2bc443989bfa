package protocols

// A Carrier is a Decoder of requests that pass content from outside on to a model, as the results of its tools.
type Carrier interface {
	// Carries looks at a request's head, and says whether its body, or each message after its upgrade, may hold such content.
	Carries(*Request) bool
	// Spans returns the results in such a request, in order. The error says why some of it cannot be read.
	Spans(*Request) ([]Span, error)
	// Withhold returns the request's body with a notice in place of some of its spans, which are given by index.
	Withhold(r *Request, spans []int, notice string) ([]byte, error)
}

// A Span is the result of one call of a tool: a file, a web page, a command's output.
type Span struct {
	// Tool is its name, if the request tells it.
	Tool string
	// Text is all the text in it, as the model will read it.
	Text string
	// Later counts the texts of the user's that follow it.
	Later int
}

// A Converser is a Decoder whose protocol may run over a WebSocket, where each message of the client's is a request.
// Such a request is that of the upgrade, with Message set and the message as its body.
type Converser interface {
	// Converses reports whether the messages that follow an upgrade have to be judged.
	Converses(*Request) bool
	// RefuseMessage returns the text message with which the protocol's servers turn one down.
	RefuseMessage(r *Request, why Refusal) []byte
}
