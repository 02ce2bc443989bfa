package firewall

import (
	"slices"

	"verbot/protocols"
)

// A deny that names a protocol has its decoder run, and so makes readable what was refused for being unreadable.
// That must not let anything more through, so these checks ask which protocols some other rule has named.

// allowsProtocol reports whether an allow or an ask names a protocol at an endpoint.
func (f *Firewall) allowsProtocol(to protocols.Endpoint, protocol string) bool {
	names := func(r *Rule) bool { return r.Protocol == protocol && r.Verdict != Deny }
	return slices.ContainsFunc(f.tables, func(t *Table) bool { return t.firstRule(t.nodesFor(to), to.Port, names) != nil })
}

// limitToFlowVerdict returns a decision on actions that come in no HTTP request, but at best the one that their flow would get
// if no deny named their protocol.
func (f *Firewall) limitToFlowVerdict(d Decision, to protocols.Endpoint, action *protocols.Action) Decision {
	if !action.InStream || d.Verdict == Deny || f.allowsProtocol(to, action.Protocol) {
		return d
	}
	for _, t := range f.tables {
		unread := opaqueDecision(t.firstOrFallback(t.nodesFor(to), to.Port, func(r *Rule) bool {
			return r.Protocol != action.Protocol && !r.IsGrant()
		}))
		if unread.Verdict == Deny {
			unread.Action = action
			d = stricter(d, f.waive(t, unread))
		}
	}
	return d
}

// trustedDecoders returns the decoders whose reading of a request counts for the rules about its address.
func (f *Firewall) trustedDecoders(to protocols.Endpoint) []string {
	if _, isAddress := to.Addr(); isAddress {
		return f.Decoders(to) // those very rules have named them
	}
	return slices.DeleteFunc(f.Decoders(to), func(protocol string) bool { return !f.allowsProtocol(to, protocol) })
}
