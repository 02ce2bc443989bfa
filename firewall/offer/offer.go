// Package offer makes the rules that verbot offers for what it has refused. An offer allows the refused action and
// nothing more harmful, when it is put before the other rules of the policy. The package does no I/O.
//
// But for "allow tcp", each offer is a grant (see firewall.Rule.IsGrant). So it takes nothing away, it leaves the
// user's restrictions in force, and any number of offers hold together in any order.
package offer

import (
	"cmp"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
)

// A Maker makes the offers for one policy. A nil Maker makes none.
type Maker struct {
	Firewall *firewall.Firewall
	// Parse reads a rule as the policy would, and fails where that would warn.
	Parse func(line string) (firewall.Rule, error)
	// Decode returns what a request does in the protocol that it seems to speak, if no rule names that for its host.
	// Otherwise it returns nil. It may be nil itself, as may HasCredential.
	Decode        func(*protocols.Request) []protocols.Action
	HasCredential func(protocols.Endpoint) bool
}

// A Refusal is something that the rules did not allow.
type Refusal struct {
	To protocols.Endpoint
	// Request is nil for what is not HTTP.
	Request *protocols.Request
	// Actions are those of the request's decoders, or else its web view. They are nil for a connection that was not read.
	Actions []protocols.Action
}

// An Offer is a rule, or the reason that there is none.
type Offer struct {
	// Line is the rule, as a line of a policy.
	Line string
	// Reason is set in place of Line, as a clause that can follow "no rule is offered, since".
	Reason string
	// DeniedBy is the user's deny rule that stands in the way, and Base is the base rule that does.
	DeniedBy, Base *firewall.Rule
}

// For returns the offer for a refusal. Where a request is refused for several resources, it is for the first of them.
func (m *Maker) For(r Refusal) Offer {
	if m == nil {
		return Offer{}
	}
	if addr, isAddress := r.To.Addr(); isAddress && firewall.IsMetadata(addr) {
		return Offer{Reason: "a link-local or metadata address can hand out this machine's credentials"}
	}
	switch {
	case len(r.Actions) > 0:
	case r.Request == nil:
		return m.forConnection(r.To)
	default:
		return Offer{Reason: "the request could not be read"}
	}
	actions, web := m.views(r)
	if rule := m.Firewall.BaseDenial(r.To, slices.Concat(actions, web)); rule != nil {
		return byBase(rule)
	}
	own := m.Firewall.WithoutBase()
	refused := slices.DeleteFunc(slices.Clone(actions), func(a protocols.Action) bool {
		return own.Decide(r.To, append([]protocols.Action{a}, web...)).Verdict == firewall.Allow
	})
	if len(refused) == 0 {
		return Offer{Reason: AlreadyAllowed}
	}
	for _, a := range slices.Concat(refused, web) {
		if rule := own.Restriction(firewall.Deny, r.To, a); rule != nil {
			return byDeny(rule)
		}
	}
	// A grant would have the whole protocol read, and leave the rest of it to the default.
	if d := own.Decide(r.To, slices.Concat(refused, web)); d.Reason != "" {
		return Offer{Reason: d.Reason}
	}
	return m.forActions(r, refused, web)
}

// AlreadyAllowed is the reason for no offer where none is needed.
const AlreadyAllowed = "the policy's rules allow this now"

func byDeny(rule *firewall.Rule) Offer {
	return Offer{DeniedBy: rule, Reason: "the user's own deny at " + rule.Source + " covers this: " + rule.Text}
}

func byBase(rule *firewall.Rule) Offer {
	return Offer{Base: rule, Reason: "no policy can lift this machine's base rule at " + rule.Source + ": " + rule.Text}
}

// views returns the actions that an offer has to name and, if those are a decoder's, the request's web view.
func (m *Maker) views(r Refusal) (actions, web []protocols.Action) {
	actions = r.Actions
	// A web rule for the path of git's pushes, of an AWS endpoint or of an MCP server would allow all that can be sent there.
	if r.Request != nil && actions[0].Protocol == protocols.WebProtocol && m.Decode != nil {
		if decoded := m.Decode(r.Request); len(decoded) > 0 {
			actions = decoded
		}
	}
	if r.Request != nil && actions[0].Protocol != protocols.WebProtocol {
		web = protocols.Web(r.Request)
	}
	actions = slices.Clone(actions)
	for i, a := range actions {
		// What is only assumed to destroy, as a push that may be forced, is offered as the plain write.
		if a.Assumed && a.Effect == protocols.Destructive {
			actions[i].Verb, actions[i].Effect = a.Family, protocols.Write
		}
	}
	return actions, web
}

// forActions returns the first candidate that reads back as itself, and with which the firewall allows the actions.
func (m *Maker) forActions(r Refusal, refused, web []protocols.Action) Offer {
	own := m.Firewall.WithoutBase()
	decision := own.Decide(r.To, slices.Concat(refused, web))
	first := refused[0]
	a := decision.Action
	if a != nil && (web == nil || a.Protocol != protocols.WebProtocol) {
		first = *a
	}
	group := slices.DeleteFunc(slices.Clone(refused), func(a protocols.Action) bool {
		return a.Protocol != first.Protocol || a.Resource != first.Resource
	})
	isAsked := decision.Verdict == firewall.Ask || slices.ContainsFunc(slices.Concat(group, web), func(a protocols.Action) bool {
		return own.Restriction(firewall.Ask, r.To, a) != nil
	})
	toAllow := slices.Concat(group, web)

	var candidates []candidate
	if !isAsked && m.isFirstRead(r, refused) {
		candidates = append(candidates, allReads(first.Protocol))
	}
	// On a repository, such a verb stands for editing an issue and for adding a collaborator alike.
	if len(group) == 1 && len(web) == 1 && first.IsNamedByMethod() && first.Effect != protocols.Read {
		if byPath, obstacle := narrowest(web, isAsked); obstacle == "" {
			candidates = append(candidates, byPath)
		}
	}
	narrow, obstacle := narrowest(group, isAsked)
	if obstacle == "" {
		candidates = append(candidates, narrow)
	}
	for _, c := range candidates {
		for _, line := range c.spellings(r.To) {
			rule, err := m.Parse(line)
			if err != nil || !rule.IsGrant() || rule.On.String() != c.resource {
				continue
			}
			if own.DecideWith(rule, r.To, toAllow).Verdict == firewall.Allow {
				return Offer{Line: line}
			}
		}
	}
	return Offer{Reason: cmp.Or(obstacle, "no rule can allow just this")}
}

// isFirstRead reports whether a refusal is of a plain read at a host of which the policy has nothing to say.
// Whoever needs one read there will need others.
func (m *Maker) isFirstRead(r Refusal, refused []protocols.Action) bool {
	if r.Request != nil && !r.Request.IsGetOrHead() || m.Firewall.HasReadRules(r.To) {
		return false
	}
	return !slices.ContainsFunc(refused, func(a protocols.Action) bool {
		return a.Effect != protocols.Read || a.MustBeListed || a.MayTouchAny
	})
}

// forConnection offers to pass a connection unread, unless that would switch off something that reads it.
func (m *Maker) forConnection(to protocols.Endpoint) Offer {
	own := m.Firewall.WithoutBase()
	if rule := m.Firewall.BaseDenial(to, nil); rule != nil {
		return byBase(rule)
	}
	if own.Flow(to).Opaque.Verdict == firewall.Allow {
		return Offer{Reason: AlreadyAllowed}
	}
	rule := own.Restriction(firewall.Deny, to, protocols.Action{
		Protocol:  firewall.TCP,
		VerbHints: protocols.VerbHints{InStream: true},
	})
	if rule != nil {
		return byDeny(rule)
	}
	switch {
	case m.Firewall.Inspects(to):
		return Offer{Reason: "a tcp rule would switch off the rules that read this host's requests"}
	case m.HasCredential != nil && m.HasCredential(to):
		return Offer{Reason: "a tcp rule would switch off the checks on this host's credential"}
	}
	line := "allow tcp " + to.RuleHost()
	if rule, err := m.Parse(line); err != nil || !rule.Host.Matches(to) {
		return Offer{Reason: "a rule cannot name this host"}
	}
	return Offer{Line: line}
}
