package offer_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/protocols"
)

func TestEveryProtocolHasRequests(t *testing.T) {
	for _, protocol := range builtin.Protocols.Names() {
		if !slices.ContainsFunc(services, func(s service) bool { return s.protocol == protocol }) {
			t.Errorf("add requests of %s to services", protocol)
		}
	}
}

// Under random policies, an offer allows what was refused, opens nothing else and closes nothing, and offers hold together.
func TestOffersAllowTheRefusedActionAndNoMore(t *testing.T) {
	for _, s := range services {
		t.Run(s.protocol, func(t *testing.T) {
			offered, denied := 0, 0
			for seed := range uint64(20) {
				w := newWorld(t, s, rand.New(rand.NewPCG(seed, 16)))
				lines := map[string]string{}
				for _, request := range s.requests {
					if line := w.checkOffer(request); line != "" {
						lines[request] = line
					}
				}
				w.checkTogether(lines)
				offered, denied = offered+len(lines), denied+w.denied
			}
			if offered < 30 || denied == 0 {
				t.Errorf("only %d offers and %d refusals by a deny were tried", offered, denied)
			}
		})
	}
}

// A world is one service under one policy.
type world struct {
	*testing.T
	service
	random *rand.Rand
	before *guard
	// reader decodes every request. denies and asks have the user's rules of that kind, and allow the rest.
	reader, denies, asks *guard
	denied               int
}

func newWorld(t *testing.T, s service, random *rand.Rand) *world {
	w := &world{T: t, service: s, random: random, reader: mustLoad(t, "allow "+s.protocol+" "+s.host)}
	var rules []string
	for w.before == nil { // until no rule is out of reach
		rules = nil
		for range random.IntN(5) {
			rules = append(rules, w.someRule())
		}
		w.before, _ = load(t, strings.Join(append(rules, w.pick("default deny", "default deny", "default ask")), "\n"))
	}
	only := func(verdict string) *guard {
		kept := slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return !strings.HasPrefix(rule, verdict) })
		return mustLoad(t, strings.Join(append(kept, "default allow"), "\n"))
	}
	w.denies, w.asks = only("deny"), only("ask")
	return w
}

func (w *world) pick(from ...string) string { return from[w.random.IntN(len(from))] }

func (w *world) someRule() string {
	verdict := w.pick("allow", "allow", "deny", "ask")
	protocol, list, on := w.protocol, w.pick(w.pick(w.lists...), w.pick("write,destructive", "destructive", "secret", "")), w.pick(w.ons...)
	if w.protocol != "postgres" && w.random.IntN(5) == 0 {
		protocol, list, on = "web", w.pick("DELETE", "POST,PUT", "GET"), "/**/app*/**"
	}
	if verdict == "allow" {
		list = w.pick("read-only", "read-only", "block-destructive", "ask-before-write", list)
	}
	return fmt.Sprintf("%s %s %s %s %s", verdict, protocol, w.host, list, w.pick("", "on "+on))
}

func (w *world) failf(request, line, format string, args ...any) {
	w.Helper()
	w.Fatalf("%s\nrefused: %q\noffered: %s\npolicy:\n%s", fmt.Sprintf(format, args...), request, line, w.before.text)
}

// actions returns what a request really does, whether or not the policy has it decoded.
func (w *world) actions(request string) []protocols.Action {
	_, r := w.reader.judge(request)
	return r.Actions
}

// isDenied reports whether the user's deny rules alone refuse a request.
func (w *world) isDenied(request string) bool {
	isExplicit := slices.ContainsFunc(w.actions(request), func(a protocols.Action) bool { return a.MustBeListed })
	return !isExplicit && w.denies.verdict(request) == firewall.Deny
}

// checkOffer returns the line that is offered for a request, if one is.
func (w *world) checkOffer(request string) string {
	o := w.before.offer(request)
	if o.DeniedBy != nil {
		w.denied++
	}
	switch verdict := w.before.verdict(request); {
	case o.Line == "":
		return ""
	case verdict == firewall.Allow:
		w.failf(request, o.Line, "an offer for what is allowed")
	case w.isDenied(request) && len(w.actions(request)) == 1:
		w.failf(request, o.Line, "an offer above a deny")
	}
	after := mustLoad(w.T, o.Line+"\n"+w.before.text)
	if after.warnings > w.before.warnings {
		w.failf(request, o.Line, "the offer brings a warning")
	}
	if after.verdict(request) != firewall.Allow && (len(w.actions(request)) == 1 || after.offer(request).Line == o.Line) {
		w.failf(request, o.Line, "the offer does not allow it")
	}
	for _, other := range w.requests {
		was, is := w.before.verdict(other), after.verdict(other)
		switch {
		case is < was:
			w.failf(request, o.Line, "%q goes from %s to %s", other, was, is)
		case is == was:
		case w.isDenied(other):
			w.failf(request, o.Line, "%q is opened, which a deny covers", other)
		case !w.isLike(other, request, strings.HasSuffix(o.Line, " *(read)")):
			w.failf(request, o.Line, "%q is opened: %v", other, w.actions(other))
		case is == firewall.Allow && w.asks.verdict(other) == firewall.Ask && w.asks.verdict(request) != firewall.Ask &&
			len(w.actions(other)) == 1:
			w.failf(request, o.Line, "%q is opened, which an ask covers", other)
		}
	}
	return o.Line
}

// isLike reports whether an offer for one request may open another: each of its actions was allowed, only leads up
// to another, or has the verb, the effect and the resource of a refused one.
func (w *world) isLike(other, request string, allReads bool) bool {
	_, r := w.before.judge(other)
	return !slices.ContainsFunc(w.actions(other), func(b protocols.Action) bool {
		if b.Discovery || b.Prepares != nil || allReads && b.Effect == protocols.Read {
			return false
		}
		if w.before.Firewall.Decide(r.To, []protocols.Action{b}).Verdict != firewall.Deny && len(w.actions(other)) > 1 {
			return false
		}
		return !slices.ContainsFunc(w.actions(request), func(a protocols.Action) bool {
			isHarmless := a.Effect == protocols.Read || a.Effect == protocols.Write
			sameVerb := a.Verb == b.Verb || a.Effect == protocols.Write && cmp.Or(a.Family, a.Verb) == cmp.Or(b.Family, b.Verb)
			isPart := isHarmless && b.Parent != "" && (b.Parent == a.Resource || a.Prepares != nil && b.Parent == a.Parent)
			return a.Effect == b.Effect && sameVerb && (a.Resource == b.Resource || isPart)
		})
	})
}

// checkTogether puts the offers of one run first, in a random order.
func (w *world) checkTogether(lines map[string]string) {
	var all []string
	for _, request := range w.requests {
		if lines[request] != "" {
			all = append(all, lines[request])
		}
	}
	w.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	together := strings.Join(all, "\n")
	after := mustLoad(w.T, together+"\n"+w.before.text)
	for _, request := range w.requests {
		was, is := w.before.verdict(request), after.verdict(request)
		switch {
		case is < was, is > was && w.isDenied(request):
			w.failf(request, together, "it goes from %s to %s", was, is)
		case lines[request] != "" && is != firewall.Allow && len(w.actions(request)) == 1:
			w.failf(request, together, "its own offer does not hold among the others")
		}
	}
}
