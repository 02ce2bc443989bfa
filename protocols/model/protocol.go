package model

import (
	"embed"

	"verbot/protocols"
	"verbot/protocols/spec"
)

//go:embed presets
var presets embed.FS

// Protocol describes the APIs through which agents talk to their models.
var Protocol = &spec.Protocol{
	Name:         Name,
	Verbs:        spec.VerbsOf(verbs).WithHandshake(verbDescribe),
	Resources:    resourceSyntax,
	HTTP:         func(*spec.Config) protocols.HTTPDecoder { return Decoder{} },
	Presets:      presets,
	ServesModels: true,
	Learning:     learningHints,
	Signs:        webSigns,
	Auditing:     spec.Auditing{AuditKnownHost: auditModelHost, TrialRequests: trialRequests},
	Discovery:    spec.Discovery{Find: discoverAgents, Order: 10},
}
