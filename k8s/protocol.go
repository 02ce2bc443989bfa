package k8s

import (
	"embed"
	"errors"

	"verbot/k8s/auditlog"
	"verbot/k8s/kubeconfig"
	"verbot/k8s/kubesurvey"
	"verbot/protocols"
	"verbot/protocols/spec"
)

//go:embed presets
var presets embed.FS

// Protocol describes the Kubernetes API.
var Protocol = &spec.Protocol{
	Name:           Name,
	Verbs:          spec.Verbs{List: verbNames},
	Resources:      resourceSyntax,
	HTTP:           newDecoder,
	Credentials:    []spec.CredentialKind{kubeconfig.Credential},
	ClientSettings: kubeconfig.ClientSettings,
	Presets:        presets,
	PresetHosts:    presetHosts,
	Evidence:       traceEvidence,
	Replay:         replayHints,
	Learning:       learningHints,
	Signs:          webSigns,
	ServerLog:      &spec.ServerLog{Name: "a Kubernetes audit log", Find: auditlog.Find, Read: auditlog.Read, PathPrefix: serverPathPrefix},
	Auditing:       spec.Auditing{Auditor: kubesurvey.Auditor},
	Discovery:      spec.Discovery{Find: discoverContexts, Order: 20},
}

func newDecoder(cfg *spec.Config) protocols.HTTPDecoder {
	prefixes := map[protocols.Endpoint][]string{}
	for _, c := range kubeconfig.Contexts(cfg) {
		prefixes[c.Endpoint.Canonical()] = append(prefixes[c.Endpoint.Canonical()], c.Server.Path)
	}
	return Decoder{Prefixes: prefixes}
}

func presetHosts(_ *spec.Config, use spec.Statement, _ string) spec.PresetHosts {
	hosts := spec.CredentialHosts(use, kubeconfig.Credential.Kind)
	if hosts == nil {
		use.Warn(errors.New("the k8s preset allows nothing, since the policy has no cluster; add: credential cluster kubeconfig"))
	}
	return spec.PresetHosts{Hosts: hosts}
}

func serverPathPrefix(cfg *spec.Config, server protocols.Endpoint) string {
	for _, c := range kubeconfig.Contexts(cfg) {
		if c.Endpoint.Canonical() == server.Canonical() {
			return c.Server.Path
		}
	}
	return ""
}
