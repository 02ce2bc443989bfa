// Package policy reads the policy language into values for the firewall, the vault and the workspace.
// A policy is loaded whole or not at all, and does not change afterwards.
package policy

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/packages/reputation"
	"verbot/swap"
)

// A Policy is a policy file with its includes and presets spliced in, and the machine's base rules.
type Policy struct {
	// Path is empty for the built-in policy.
	Path string
	// Hash identifies what the policy says, not where or how it says it.
	Hash     string
	Warnings []*Problem

	Firewall    *firewall.Firewall
	Credentials []swap.Credential
	Routes      protocols.Routes
	// HostPorts are the ports of the host's loopback that rules name.
	HostPorts  []firewall.PortRange
	Shares     []Share
	Publish    []uint16
	MCPServers []MCPServer
	// Agents are those that presets have named.
	Agents []string
	Settings

	// GuestEnv and GuestFiles point the guest's tools at the registries that presets have found.
	GuestEnv   []string
	GuestFiles map[string]string
	// SecretFiles are the files that credentials are read from.
	SecretFiles []string
	// LoginFolders, resolved, hold one of those that is replaced often. No guest sees them, but their other files are no secret.
	LoginFolders []string

	files  []file // the user's files, the main one first
	stamps map[string]stamp
	host   *hostcmd.Runner
	lines  []line
	// ruleSet is what Firewall is made of.
	ruleSet ruleSet
	placed  []placed
	// registryRoots are the paths of the registries that presets have found.
	registryRoots map[protocols.Endpoint][]string
	// projectGoModules returns the modules that the project named at its first call. A reload keeps it.
	projectGoModules func() []string
	mcp              mcp.Decoder
	// mcpRules are those that allow something of that protocol.
	mcpRules []firewall.Rule
}

// A Share is a host path that the guest sees.
type Share struct {
	Path     string
	Writable bool
}

// Settings are the values of the set statements.
type Settings struct {
	UpstreamCAs []*x509.Certificate
	// ParentProxy is a URL, "off", or empty to follow the environment.
	ParentProxy swap.Secret
	PassEnv     []string
	TraceOff    bool
	TraceFull   bool
	TraceSize   int64
	// TripwireRefuses says that a trip refuses the request, and pauses nothing.
	TripwireRefuses bool
	AskTimeout      time.Duration
	Machine         Machine
	Injection       Injection
	modelHosts      []firewall.Rule
	legacyTLS       []protocols.Endpoint // port 0 stands for every port
	packageAge      time.Duration
	packageCheck    *reputation.Checker
}

// IsModel reports whether an endpoint is a host of the models preset, of a model rule or of set model-host.
func (s *Settings) IsModel(to protocols.Endpoint) bool {
	return slices.ContainsFunc(s.modelHosts, func(r firewall.Rule) bool { return r.Host.Matches(to) && r.Ports.Has(to.Port) })
}

// AllowsLegacyTLS reports whether set legacy-tls names an endpoint.
func (s *Settings) AllowsLegacyTLS(to protocols.Endpoint) bool {
	to = to.Canonical()
	return slices.Contains(s.legacyTLS, to) || slices.Contains(s.legacyTLS, protocols.Endpoint{Host: to.Host})
}

// A file is one that a policy was read from.
type file struct {
	path    string
	content string
}

// A line is a statement as it will apply.
type line struct {
	text, note string
}

// Files returns the paths of the files that the policy was read from, base rules aside.
func (p *Policy) Files() []string {
	paths := make([]string, len(p.files))
	for i, f := range p.files {
		paths[i] = f.path
	}
	return paths
}

// RegistryRoots returns the paths at which the user's tools read packages from an endpoint.
func (p *Policy) RegistryRoots(to protocols.Endpoint) []string {
	return p.registryRoots[to.Canonical()]
}

// Host returns what runs programs on the host, out of reach of the folders that this policy's guest can write to.
func (p *Policy) Host() *hostcmd.Runner { return p.host }

// Print writes the statements in full and in order, each with where it comes from.
func (p *Policy) Print(w io.Writer) error {
	const widest = 90 // a longer statement does not push the other notes to the right
	width := 0
	for _, l := range p.lines {
		if len(l.text) <= widest {
			width = max(width, len(l.text))
		}
	}
	var out strings.Builder
	for _, l := range p.lines {
		fmt.Fprintf(&out, "%-*s  # %s\n", width, text.Printable(l.text), text.Printable(l.note))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (p *Policy) hash() string {
	sum := sha256.New()
	for _, l := range p.lines {
		fmt.Fprintln(sum, l.text)
	}
	for _, ca := range p.UpstreamCAs {
		sum.Write(ca.Raw)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
