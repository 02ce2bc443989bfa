package protocols

// WebProtocol is the protocol of the actions that Web returns.
const WebProtocol = "web"

// methods has the usual effect of each method that a rule may list. The effect of the rarer ones depends
// too much on the server to be stated.
var methods = Verbs{
	"GET": Read, "HEAD": Read, "OPTIONS": Read,
	"POST": Write, "PUT": Write, "PATCH": Write,
	"DELETE":  Destructive,
	"CONNECT": Unknown, "TRACE": Unknown, "QUERY": Unknown, "PURGE": Unknown, "LIST": Unknown,
	"PROPFIND": Unknown, "PROPPATCH": Unknown, "MKCOL": Unknown, "COPY": Unknown, "MOVE": Unknown,
	"LOCK": Unknown, "UNLOCK": Unknown, "REPORT": Unknown, "SEARCH": Unknown,
}

// WebVerbs returns the verbs of the web protocol, sorted.
func WebVerbs() []string { return methods.Names() }

// Web returns the web view of a request: its method and path. Where servers differ in what they would
// take those to be, there is an action for each reading, the plain one first.
func Web(r *Request) []Action {
	verbs := methodsOf(r)
	var actions []Action
	for _, a := range pathReadings(r.Path) {
		for _, verb := range verbs {
			a.Protocol, a.Verb, a.Effect, a.UnusualEffect = WebProtocol, verb, methods[verb], false
			switch upgrade := r.Upgrade(); {
			case upgrade == "websocket" && verb == "GET":
				a.Effect, a.UnusualEffect = Write, true
			case upgrade != "":
				a.Effect, a.UnusualEffect = Unknown, true
			}
			actions = append(actions, a)
		}
	}
	return actions
}
