package forge

import (
	"embed"

	"verbot/git/forge/forgesurvey"
	"verbot/protocols"
	"verbot/protocols/spec"
)

//go:embed presets
var presets embed.FS

// Protocol describes the APIs of GitHub, GitLab and Gitea. They take a token or a git credential.
var Protocol = &spec.Protocol{
	Name:      Name,
	Verbs:     spec.Verbs{List: verbNames, Handshake: handshakeVerbs},
	Resources: resourceSyntax,
	HTTP:      func(*spec.Config) protocols.HTTPDecoder { return Decoder{} },
	Presets:   presets,
	Evidence:  protocols.Evidence{PresenceHeaders: []string{"Sudo"}},
	Replay:    replayHints,
	Learning:  learningHints,
	Signs:     webSigns,
	Auditing: spec.Auditing{
		AuditKnownHost: forgesurvey.AuditKnownHost,
		AuditToken:     forgesurvey.AuditToken,
		TrialRequests:  forgesurvey.TrialRequests,
	},
	Discovery: spec.Discovery{Find: discoverForges, Order: 30},
}
