package containerreg

import (
	"embed"

	"verbot/containerreg/registrysurvey"
	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/spec"
)

//go:embed presets
var presets embed.FS

// Protocol describes the OCI distribution API.
var Protocol = &spec.Protocol{
	Name:           Name,
	Verbs:          spec.VerbsOf(verbs),
	Resources:      resourceSyntax,
	HTTP:           newDecoder,
	Credentials:    []spec.CredentialKind{credential},
	ClientSettings: clientSettings,
	Presets:        presets,
	Evidence:       protocols.Evidence{Params: []string{"mount", "from", "tag"}, PathPrefix: "/v2/"},
	Learning:       learningHints,
	Signs:          webSigns,
	Auditing:       spec.Auditing{Auditor: registrysurvey.Auditor},
	Discovery:      spec.Discovery{Find: discoverLogins, Order: 40},
}

func newDecoder(cfg *spec.Config) protocols.HTTPDecoder {
	return Decoder{
		Locations: new(BlobLocations),
		Allows: func(to protocols.Endpoint, actions []protocols.Action) bool {
			return cfg.Firewall.Decide(to, actions).Verdict == firewall.Allow
		},
		LeaksTokens: func(to protocols.Endpoint) bool {
			return cfg.HasCredential(to, isToken) && !cfg.HasCredential(to, isLogin)
		},
	}
}
