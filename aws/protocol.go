package aws

import (
	"embed"
	"slices"
	"strings"

	"verbot/aws/awsprofile"
	"verbot/aws/awssurvey"
	"verbot/protocols"
	"verbot/protocols/spec"
)

//go:embed presets
var presets embed.FS

// Protocol describes AWS's APIs.
var Protocol = &spec.Protocol{
	Name:           Name,
	Verbs:          spec.Verbs{List: verbNames, MayBeNew: mayBeNew},
	Resources:      resourceSyntax,
	HTTP:           newDecoder,
	Credentials:    []spec.CredentialKind{credential},
	ClientSettings: clientSettings,
	Presets:        presets,
	PresetHosts:    presetHosts,
	Evidence:       traceEvidence,
	Replay:         replayHints,
	Learning:       learningHints,
	Signs:          webSigns,
	Auditing:       spec.Auditing{Auditor: awssurvey.Auditor},
	// Last, since its preset would take in the registries and clusters that AWS hosts.
	Discovery: spec.Discovery{Find: discoverProfiles, Order: 100},
}

// newDecoder returns the decoder, with what the credentials tell of their hosts.
func newDecoder(cfg *spec.Config) protocols.HTTPDecoder {
	d := Decoder{SwapsKeys: func(to protocols.Endpoint) bool { return cfg.HasCredential(to, isAWSCredential) }}
	for _, c := range cfg.Credentials {
		profile, ok := c.Source.(*awsprofile.Profile)
		if !ok {
			continue
		}
		for _, host := range c.Hosts {
			if at, err := protocols.ParseEndpoint(host.String(), 443); err == nil { // a wildcard is no endpoint
				d.Servers.Named = append(d.Servers.Named, at.Host)
			}
		}
		for _, address := range profile.Endpoints {
			at, _ := protocols.EndpointOfURL(address) // dropForeignEndpoints has dropped the others
			d.Servers.Endpoints = append(d.Servers.Endpoints, at.Host)
		}
	}
	return d
}

// presetHosts leaves out AWS's own domains, which the preset has lines for.
func presetHosts(_ *spec.Config, use spec.Statement, _ string) spec.PresetHosts {
	hosts := slices.DeleteFunc(spec.CredentialHosts(use, credential.Kind), func(host string) bool {
		domain, isWildcard := strings.CutPrefix(host, "*.")
		return isWildcard && slices.Contains(Domains(), domain)
	})
	return spec.PresetHosts{Hosts: hosts}
}
