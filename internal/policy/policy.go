// Package policy reads the policy language into values for the firewall, the vault and the workspace.
// A policy is loaded whole or not at all, and does not change afterwards.
package policy

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// A Policy is a policy file with its includes and presets spliced in, and the machine's base rules.
type Policy struct {
	// Config has the rules, the credentials and the routes.
	*spec.Config
	Settings
	// Protocols are those that its statements could name.
	Protocols spec.List
	// Path is empty for the built-in policy.
	Path     string
	Warnings []*Problem

	// HostPorts are the ports of the host's loopback that rules name.
	HostPorts []firewall.PortRange
	Shares    []Share
	Publish   []uint16
	// Agents are those that presets have named.
	Agents []string
	// LoginFolders, resolved, each hold a secret file that is replaced often. No guest sees them, but their other files are no secret.
	LoginFolders []string

	files   []policyFile // the user's files, the main one first
	stamps  map[string]fileStamp
	lines   []printedLine
	outline []outlineRule
	// Firewall is built from these two and from its rules.
	defaultVerdict firewall.Verdict
	base           *firewall.Table
	// sources are all the places from which the policy reads a secret.
	sources []swap.Source
	// protocolByCredential has, by a credential's name, the only protocol that can tell what a request with that credential
	// does.
	protocolByCredential map[string]string
}

// A Share is a host path that the guest sees.
type Share struct {
	Path     string
	Writable bool
}

// Settings are the values of the set statements.
type Settings struct {
	PassEnv   []string
	TraceOff  bool
	TraceFull bool
	TraceSize int64
	// TripwireRefuses makes the tripwire refuse the request, instead of pausing the workspace.
	TripwireRefuses bool
	AskTimeout      time.Duration
	Machine         Machine
	Injection       Injection
	modelHosts      []firewall.Rule
	legacyTLS       []protocols.Endpoint // port 0 stands for every port
}

// IsModelHost reports whether an endpoint is a host of the models preset, of a model rule or of set model-host.
func (s *Settings) IsModelHost(to protocols.Endpoint) bool {
	return slices.ContainsFunc(s.modelHosts, func(r firewall.Rule) bool { return r.IsFor(to) })
}

// AllowsLegacyTLS reports whether set legacy-tls names an endpoint.
func (s *Settings) AllowsLegacyTLS(to protocols.Endpoint) bool {
	to = to.Canonical()
	return slices.Contains(s.legacyTLS, to) || slices.Contains(s.legacyTLS, protocols.Endpoint{Host: to.Host})
}

// A policyFile is one that a policy was read from.
type policyFile struct {
	path    string
	content string
}

// A printedLine is a statement as Print shows it, with where it comes from.
type printedLine struct {
	text, source string
}

// Files returns the paths of the files that the policy was read from, base rules aside.
func (p *Policy) Files() []string {
	paths := make([]string, len(p.files))
	for i, f := range p.files {
		paths[i] = f.path
	}
	return paths
}

// Print writes the statements in full and in order, each with where it comes from.
func (p *Policy) Print(w io.Writer) error {
	const widest = 90 // a longer statement does not push the other lines' comments to the right
	width := 0
	for _, l := range p.lines {
		if len(l.text) <= widest {
			width = max(width, len(l.text))
		}
	}
	var out strings.Builder
	for _, l := range p.lines {
		fmt.Fprintf(&out, "%-*s  # %s\n", width, text.Printable(l.text), text.Printable(l.source))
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

// Decoders returns a new decoder of each protocol, with what the policy tells it.
func (p *Policy) Decoders() protocols.Decoders { return p.Protocols.Decoders(p.Config) }

// Judge returns the judge of requests under this policy.
func (p *Policy) Judge() *judge.Judge {
	return &judge.Judge{Hash: p.Hash, Firewall: p.Firewall, Decoders: p.Decoders(), Routes: p.Routes, Offers: p.Offers()}
}
