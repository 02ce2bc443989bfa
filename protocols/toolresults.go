package protocols

// A ToolResultFinder is an HTTPDecoder of requests that pass content from outside on to a model, as the results of its tools.
type ToolResultFinder interface {
	// MayHaveToolResults looks at a request's head, and says whether its body, or each message after its upgrade, may hold such content.
	MayHaveToolResults(*Request) bool
	// ToolResults returns the results in such a request, in order. The error says why some of it cannot be read.
	ToolResults(*Request) ([]ToolResult, error)
	// Withhold returns the request's body with a notice in place of some of its results, which are given by index.
	Withhold(r *Request, results []int, notice string) ([]byte, error)
}

// A ToolResult is the result of one call of a tool: a file, a web page, a command's output.
type ToolResult struct {
	// Tool is its name, if the request tells it.
	Tool string
	// Text is all the text in it, as the model will read it.
	Text string
	// UserMessagesAfter counts the texts of the user's that follow it.
	UserMessagesAfter int
}

// A WebSocketDecoder is an HTTPDecoder whose protocol may run over a WebSocket, where each message of the client's is a request.
// Such a request is that of the upgrade, with Message set and the message as its body.
type WebSocketDecoder interface {
	// JudgesMessages reports whether the messages that follow an upgrade have to be judged.
	JudgesMessages(*Request) bool
	// RefuseMessage returns the text message with which the protocol's servers turn one down.
	RefuseMessage(r *Request, why Refusal) []byte
}
