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

// The limits of a collector.
const (
	// maxExact is how many resources are kept for one verb at one host. As many more are kept as their
	// folders, and as many again as their scopes.
	maxExact = 1000
	// maxNeeds is how many are kept in all. Past half of it, only scopes are.
	maxNeeds       = 60_000
	maxRefusals    = 50 // at one host, in one protocol
	maxCredentials = 100
)

// A disposition is what became of an item when it was recorded.
type disposition uint8

const (
	ignored disposition = iota // a quiet refusal, a trip, or a connection that carried nothing
	passed
	refused // by a rule, or by the user
	stopped // by a check that no rule lifts
)

func dispositionOf(r *trace.Record) disposition {
	switch {
	case r.Rule == "tripwire", r.Quiet && !r.Observed:
		return ignored
	case r.Verdict != "" && !r.Passed() && r.RuleVerdict == "" && (r.Rule == "default" || r.Rule == "" || strings.Contains(r.Rule, ":")):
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
	// collapsedTo is the glob of the resources that it stands for, past the collector's limit.
	collapsedTo string
	// caveat says what the recording does not tell about it.
	caveat string
	// refusedAlone says that a rule refused this very action, and not another of its request. stoppedBy is the check that did, if no rule.
	refusedAlone bool
	stoppedBy    string
	// deniedBy is where a deny of the user's stood that covered its request.
	deniedBy string
	// request is the first that was refused, where its path says more than the action.
	request *protocols.Request
}

// An operation is what a need does, wherever it does it.
type operation struct {
	verb              string
	effect            protocols.Effect
	unusual, anywhere bool
	prepares          bool
}

type needKey struct {
	operation
	resource string
}

func (n *need) key() needKey {
	return needKey{operation{n.Verb, n.Effect, n.UnusualEffect, n.MayTouchAny, n.prepares()}, cmp.Or(n.collapsedTo, n.Resource)}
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

// A target is one protocol at one endpoint.
type target struct {
	to       protocols.Endpoint
	protocol string
}

// targetNeeds are what was asked for at a target.
type targetNeeds struct {
	target
	passed, refused map[needKey]*need
	// resources counts those of each operation, and unlisted the refusals past the limit.
	resources map[operation]int
	unlisted  int
}

// A collector gathers the needs of a recording, by target.
type collector struct {
	hosts    protocolDetector
	byTarget map[target]*targetNeeds
	// credentials has the hosts at which each was used.
	credentials map[string][]string
	// size counts the needs, and lost what was past the limits or had no valid host.
	size, lost int

	decoders protocols.Decoders
	judges   map[protocols.Endpoint]*judge.Judge
}

func newCollector(hosts protocolDetector) *collector {
	return &collector{
		hosts: hosts, byTarget: map[target]*targetNeeds{}, credentials: map[string][]string{},
		decoders: builtin.Protocols.Decoders(new(spec.Config)), judges: map[protocols.Endpoint]*judge.Judge{},
	}
}

func (c *collector) add(item *replay.Item) {
	outcome := dispositionOf(item.Record)
	to, ok := endpointOf(item)
	if outcome == ignored {
		return
	} else if !ok || c.hosts[to] == nil {
		c.lost++
		return
	}
	needs := c.needsOfItem(to, item, outcome)
	changes := slices.DeleteFunc(slices.Clone(needs), func(n *need) bool { return n.Effect == protocols.Read })
	if outcome != passed && len(changes) > 0 {
		needs = changes
	}
	for _, n := range needs {
		at := target{to, n.Protocol}
		if !slices.Contains(protocolOrder(), n.Protocol) {
			c.lost++
			continue
		}
		if c.byTarget[at] == nil {
			c.byTarget[at] = &targetNeeds{
				target: at, passed: map[needKey]*need{}, refused: map[needKey]*need{}, resources: map[operation]int{},
			}
		}
		if outcome == passed {
			c.addPassed(c.byTarget[at], n)
			continue
		}
		n.refusedAlone = outcome == refused && len(needs) == 1
		n.deniedBy = item.Record.DeniedBy
		if n.IsNamedByMethod() {
			n.request = item.Request()
		}
		if outcome == stopped {
			n.stoppedBy = item.Record.Rule
		}
		c.addRefused(c.byTarget[at], n)
	}
	for _, name := range item.Record.Credentials {
		hosts, known := c.credentials[name]
		if (known || len(c.credentials) < maxCredentials) && len(hosts) < maxCredentials && !slices.Contains(hosts, hostPort(to)) {
			c.credentials[name] = append(hosts, hostPort(to))
		}
	}
}

func (c *collector) addPassed(a *targetNeeds, n *need) {
	if a.passed[n.key()] == nil {
		switch kept := a.resources[n.key().operation]; {
		case kept < maxExact && c.size < maxNeeds/2: // it keeps its name
		case n.Effect == protocols.Read && !n.MustBeListed:
			n.collapsedTo = cmp.Or(splitResource(n).scope, "**")
		case kept >= 2*maxExact, c.size >= maxNeeds/2:
			n.collapsedTo = splitResource(n).whole()
		default:
			n.collapsedTo = splitResource(n).folder()
		}
	}
	switch key := n.key(); {
	case a.passed[key] != nil:
		a.passed[key].count++
		a.passed[key].caveat = max(a.passed[key].caveat, n.caveat)
	case a.resources[key.operation] >= 3*maxExact, c.size >= maxNeeds:
		c.lost++
	default:
		a.passed[key] = n
		a.resources[key.operation]++
		c.size++
	}
}

func (c *collector) addRefused(a *targetNeeds, n *need) {
	switch old := a.refused[n.key()]; {
	case old != nil:
		old.count++
		old.refusedAlone = old.refusedAlone || n.refusedAlone
		old.deniedBy = max(old.deniedBy, n.deniedBy)
	case len(a.refused) >= maxRefusals, c.size >= maxNeeds:
		a.unlisted++
	default:
		a.refused[n.key()] = n
		c.size++
	}
}
