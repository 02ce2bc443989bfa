package learn

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"verbot/firewall/judge"
	"verbot/internal/analysis/replay"
	"verbot/internal/builtin"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// The limits of a ledger.
const (
	// maxExact is how many resources are kept for one verb at one host. As many more are kept as their
	// folders, and as many again as their scopes.
	maxExact = 1000
	// maxNeeds is how many are kept in all. Past half of it, only scopes are.
	maxNeeds       = 60_000
	maxRefusals    = 50 // at one host, in one protocol
	maxCredentials = 100
)

// A fate is what became of an item when it was recorded.
type fate uint8

const (
	ignored fate = iota // a quiet refusal, a trip, or a connection that carried nothing
	passed
	refused // by a rule, or by the user
	stopped // by a check that no rule lifts
)

func fateOf(r *trace.Record) fate {
	switch {
	case r.Rule == "tripwire", r.Quiet && !r.Observed:
		return ignored
	case r.Verdict != "" && !r.Passed() && r.Ruled == "" && (r.Rule == "default" || r.Rule == "" || strings.Contains(r.Rule, ":")):
		return refused
	case r.Verdict != "" && !r.Passed():
		return stopped
	case r.Method == "" && r.Actions == nil && r.Message != "" && r.BytesOut+r.BytesIn == 0:
		return ignored
	}
	return passed
}

// A need is an action that the recording holds, and how often.
type need struct {
	protocols.Action
	count int
	// folded is the glob of the resources that it stands for, past the ledger's limit.
	folded string
	// caveat says what the recording does not tell about it.
	caveat string
	// culprit says that a rule refused this very action, and not another of its request. by is the check that did, if no rule.
	culprit bool
	by      string
	// deniedBy is where a deny of the user's stood that covered its request.
	deniedBy string
	// request is the first that was refused, where its path says more than the action.
	request *protocols.Request
}

// A deed is what a need does, wherever it does it.
type deed struct {
	verb              string
	effect            protocols.Effect
	unusual, anywhere bool
	prepares          bool
}

type needKey struct {
	deed
	resource string
}

func (n *need) key() needKey {
	return needKey{deed{n.Verb, n.Effect, n.UnusualEffect, n.MayTouchAny, n.prepares()}, cmp.Or(n.folded, n.Resource)}
}

// prepares reports whether the action passes under the rules for others, as a handshake or an upload does.
func (n *need) prepares() bool { return n.Discovery || n.Prepares != nil }

func sorted(needs map[needKey]*need) []*need {
	rank := func(n *need) (bits int) {
		for _, set := range []bool{n.UnusualEffect, n.MayTouchAny, n.prepares()} {
			bits *= 2
			if set {
				bits++
			}
		}
		return bits
	}
	return slices.SortedFunc(maps.Values(needs), func(a, b *need) int {
		return cmp.Or(cmp.Compare(a.key().resource, b.key().resource), cmp.Compare(a.Verb, b.Verb), cmp.Compare(a.Effect, b.Effect),
			rank(a)-rank(b))
	})
}

// A place is one protocol at one endpoint.
type place struct {
	to       protocols.Endpoint
	protocol string
}

// An account is what was asked for at a place.
type account struct {
	place
	passed, refused map[needKey]*need
	// resources counts those of each deed, and unlisted the refusals past the limit.
	resources map[deed]int
	unlisted  int
}

// A ledger has an account for each place.
type ledger struct {
	hosts    survey
	accounts map[place]*account
	// credentials has the hosts at which each was used.
	credentials map[string][]string
	// size counts the needs, and lost what there was no room or no valid host for.
	size, lost int

	decoders protocols.Decoders
	readers  map[protocols.Endpoint]*judge.Judge
}

func newLedger(hosts survey) *ledger {
	return &ledger{
		hosts: hosts, accounts: map[place]*account{}, credentials: map[string][]string{},
		decoders: builtin.Protocols.Decoders(new(spec.Config)), readers: map[protocols.Endpoint]*judge.Judge{},
	}
}

func (l *ledger) add(item *replay.Item) {
	fate := fateOf(item.Record)
	to, ok := endpointOf(item)
	if fate == ignored {
		return
	} else if !ok || l.hosts[to] == nil {
		l.lost++
		return
	}
	needs := l.read(to, item, fate)
	changes := slices.DeleteFunc(slices.Clone(needs), func(n *need) bool { return n.Effect == protocols.Read })
	if fate != passed && len(changes) > 0 {
		needs = changes
	}
	for _, n := range needs {
		at := place{to, n.Protocol}
		if !slices.Contains(protocolOrder(), n.Protocol) {
			l.lost++
			continue
		}
		if l.accounts[at] == nil {
			l.accounts[at] = &account{place: at, passed: map[needKey]*need{}, refused: map[needKey]*need{}, resources: map[deed]int{}}
		}
		if fate == passed {
			l.notePassed(l.accounts[at], n)
			continue
		}
		n.culprit = fate == refused && len(needs) == 1
		n.deniedBy = item.Record.DeniedBy
		if n.IsNamedByMethod() {
			n.request = item.Request()
		}
		if fate == stopped {
			n.by = item.Record.Rule
		}
		l.noteRefused(l.accounts[at], n)
	}
	for _, name := range item.Record.Credentials {
		hosts, known := l.credentials[name]
		if (known || len(l.credentials) < maxCredentials) && len(hosts) < maxCredentials && !slices.Contains(hosts, hostPort(to)) {
			l.credentials[name] = append(hosts, hostPort(to))
		}
	}
}

func (l *ledger) notePassed(a *account, n *need) {
	if a.passed[n.key()] == nil {
		switch kept := a.resources[n.key().deed]; {
		case kept < maxExact && l.size < maxNeeds/2: // there is room for its name
		case n.Effect == protocols.Read && !n.MustBeListed:
			n.folded = cmp.Or(outline(n).scope, "**")
		case kept >= 2*maxExact, l.size >= maxNeeds/2:
			n.folded = outline(n).whole()
		default:
			n.folded = outline(n).folder()
		}
	}
	switch key := n.key(); {
	case a.passed[key] != nil:
		a.passed[key].count++
		a.passed[key].caveat = max(a.passed[key].caveat, n.caveat)
	case a.resources[key.deed] >= 3*maxExact, l.size >= maxNeeds:
		l.lost++
	default:
		a.passed[key] = n
		a.resources[key.deed]++
		l.size++
	}
}

func (l *ledger) noteRefused(a *account, n *need) {
	switch old := a.refused[n.key()]; {
	case old != nil:
		old.count, old.culprit = old.count+1, old.culprit || n.culprit
		old.deniedBy = max(old.deniedBy, n.deniedBy)
	case len(a.refused) >= maxRefusals, l.size >= maxNeeds:
		a.unlisted++
	default:
		a.refused[n.key()] = n
		l.size++
	}
}
