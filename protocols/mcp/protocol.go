package mcp

import (
	"fmt"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/mcp/mcphost"
	"verbot/protocols/spec"
)

// Protocol describes the Model Context Protocol.
var Protocol = &spec.Protocol{
	Name:        Name,
	Verbs:       spec.Verbs{List: verbNames, Synonym: synonym, Handshake: handshakeVerbs, AnyWord: "the name of a tool"},
	Resources:   resourceSyntax,
	HTTP:        newDecoder,
	Credentials: []spec.CredentialKind{credential},
	CheckRule:   checkHostedPath,
	Start:       startService,
	Evidence:    traceEvidence,
	Replay:      replayHints,
	Learning:    learningHints,
	Signs:       webSigns,
	Auditing:    spec.Auditing{Auditor: serverAuditor, Checked: withProgramSecrets},
	Discovery:   spec.Discovery{Find: discoverServers, Order: 60},
}

// workspaceState is what a running workspace knows of its servers. Other commands have none of it.
type workspaceState struct {
	sessions *Sessions
	pins     Pins
}

func newDecoder(cfg *spec.Config) protocols.HTTPDecoder {
	running := spec.Get[workspaceState](cfg.WorkspaceState)
	d := &Decoder{Sessions: running.sessions, Pins: running.pins}
	for _, server := range ConfiguredServers(cfg) {
		d.Servers = append(d.Servers, server.location)
	}
	isOurs := func(r firewall.Rule) bool { return r.Protocol == Name }
	if cfg.Firewall == nil || !cfg.Firewall.HasRule(isOurs) {
		return d
	}
	if d.Pins == nil {
		d.Pins = OpenPinStore(cfg.Dirs, cfg.Workspace, func(string) {})
	}
	allows := slices.DeleteFunc(slices.Clone(cfg.Firewall.Rules()), func(r firewall.Rule) bool {
		return !isOurs(r) || r.Verdict != firewall.Allow
	})
	d.RuleAllowsPath = func(to protocols.Endpoint, path string) bool {
		return slices.ContainsFunc(allows, func(r firewall.Rule) bool {
			return r.IsFor(to) && (r.On.String() == "" || r.On.Matches(path))
		})
	}
	return d
}

// checkHostedPath refuses a pattern that misses the one path of a server that verbot runs.
func checkHostedPath(r *firewall.Rule) error {
	isHosted := strings.HasSuffix("."+strings.TrimPrefix(r.Host.String(), "="), "."+mcphost.Domain)
	if !isHosted || r.On.String() == "" || r.On.Matches(mcphost.Path) {
		return nil
	}
	return fmt.Errorf(`the pattern %s could never match: a server that runs on the host is at %s; `+
		`a tool is a verb, and goes before any "on"`,
		r.On, mcphost.Path)
}
