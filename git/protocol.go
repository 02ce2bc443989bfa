package git

import (
	"net/http"

	"verbot/protocols"
	"verbot/protocols/spec"
)

// Protocol describes git's smart HTTP protocol, with Git LFS.
var Protocol = &spec.Protocol{
	Name:           Name,
	Verbs:          spec.VerbsOf(verbs),
	Resources:      resourceSyntax,
	HTTP:           func(*spec.Config) protocols.HTTPDecoder { return Decoder{} },
	Credentials:    []spec.CredentialKind{credential},
	ClientSettings: clientSettings,
	Evidence:       traceEvidence,
	Replay:         replayHints,
	Learning:       learningHints,
	Signs:          webSigns,
	Auditing:       spec.Auditing{VerbIsInBody: isPushOfUnknownRefs},
}

func isPushOfUnknownRefs(r *protocols.Request, a protocols.Action) bool {
	return r.Method == http.MethodPost && a.Verb == "push"
}
