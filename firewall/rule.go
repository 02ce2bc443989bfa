// Package firewall decides: it holds ordered rules, and judges flows, actions and addresses by them.
// It is pure, does no I/O, and its values do not change once built.
package firewall

import (
	"fmt"
	"strings"

	"verbot/protocols"
)

// A Verdict is the firewall's decision on a request. A lower one is stricter, and the zero Verdict is Deny.
type Verdict uint8

// The verdicts.
const (
	Deny Verdict = iota
	Ask
	Allow
)

func (v Verdict) String() string {
	switch v {
	case Allow:
		return "allow"
	case Ask:
		return "ask"
	default:
		return "deny"
	}
}

// A Mode gives a verdict for each effect.
type Mode string

// The modes.
const (
	ReadOnly         Mode = "read-only"
	BlockDestructive Mode = "block-destructive"
	AskBeforeWrite   Mode = "ask-before-write"
)

func (m Mode) judge(e protocols.Effect) Verdict {
	switch {
	case m == "":
		return Deny
	case e == protocols.Read, e == protocols.Write && m == BlockDestructive:
		return Allow
	case m == AskBeforeWrite:
		return Ask
	default:
		return Deny
	}
}

// The protocols of rules that no decoder stands behind.
const (
	Any = "any"
	TCP = "tcp"
)

// A Rule is one line of a policy.
type Rule struct {
	Verdict  Verdict
	Protocol string
	Host     Host
	Ports    Ports

	// Mode, Effects, Verbs and Pairs are the rule's list. A verb may hold "*".
	Mode    Mode
	Effects []protocols.Effect
	Verbs   []Pattern
	Pairs   []Pair
	On      Pattern
	// HandshakeVerbs are the listed verbs by which a deny or an ask also applies to what any allow would pass.
	HandshakeVerbs []Pattern

	// Source is where the rule stands, as FILE:LINE, and Text is how it reads there.
	Source, Text string
	// Preset says that a preset has brought the rule in, and that the user has not written it.
	Preset bool
	// Quiet says that what the rule refuses is expected, and no news to the user.
	Quiet bool
}

// String returns the rule in full, as a line of a policy.
func (r *Rule) String() string {
	s := fmt.Sprintf("%s %s %s", r.Verdict, r.Protocol, r.Host.withPorts(r.Ports))
	var list []string
	if r.Mode != "" {
		list = append(list, string(r.Mode))
	}
	for _, e := range r.Effects {
		list = append(list, e.String())
	}
	for _, v := range r.Verbs {
		list = append(list, v.text)
	}
	for _, p := range r.Pairs {
		list = append(list, p.String())
	}
	if list != nil {
		s += " " + strings.Join(list, ",")
	}
	if r.On.text != "" {
		s += " on " + r.On.quoted()
	}
	return s
}

// judgedProtocol returns the protocol of the actions that the rule judges.
func (r *Rule) judgedProtocol() string {
	if r.Protocol == Any || r.Protocol == TCP {
		return protocols.WebProtocol
	}
	return r.Protocol
}

func (r *Rule) hasList() bool {
	return r.Mode != "" || len(r.Effects) > 0 || len(r.Verbs) > 0 || len(r.Pairs) > 0
}

// inspects reports whether the rule has to read a flow, which bytes in another protocol would dodge.
func (r *Rule) inspects() bool {
	return r.Protocol != Any && r.Protocol != TCP || r.hasList() || r.On.text != ""
}

// IsFor reports whether the rule's host and ports match an endpoint.
func (r *Rule) IsFor(to protocols.Endpoint) bool { return r.Host.Matches(to) && r.Ports.Has(to.Port) }
