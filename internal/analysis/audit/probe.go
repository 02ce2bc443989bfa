package audit

import (
	"net/http"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/builtin"
	"verbot/protocols"
	"verbot/protocols/survey"
)

// A probe is a survey.Probe that can be put to a policy.
type probe struct{ *survey.Probe }

// covers reports whether a glob matches a resource, or the repository of which that is a part.
func covers(glob, resource string) bool {
	pattern := firewall.NewPattern(glob)
	return pattern.Matches(resource) || pattern.Matches(survey.RepositoryIn(resource))
}

func (p probe) excludes(resource string) bool {
	return slices.ContainsFunc(p.Except, func(glob string) bool { return covers(glob, resource) })
}

func (p probe) request(f blankValues) *protocols.Request {
	r := &protocols.Request{To: p.To, Method: p.Method, Host: p.To.Host, Header: http.Header{}, Body: []byte(f.fill(p.Body))}
	r.Path, r.Query, _ = strings.Cut(f.fill(p.Target), "?")
	if p.Body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	if p.RewritePath != nil {
		r.Path = p.RewritePath(r.Path)
	}
	return r
}

// actions returns what the probe does in its own protocol, whatever the policy reads it as.
func (p probe) actions(by *judge.Judge, f blankValues) []protocols.Action {
	switch {
	case p.Action != nil:
		a := *p.Action
		a.Resource = f.fill(p.Resource)
		a.Parent = survey.RepositoryIn(a.Resource)
		return []protocols.Action{a}
	case p.Database != "":
		return builtin.Protocols.Named(p.Protocol).Statements.Decode(p.Database, f.fill(p.Body), func(actions []protocols.Action) bool {
			return by.DecideStream(p.To, actions).Verdict == firewall.Allow
		})
	case p.Protocol == protocols.WebProtocol:
		return protocols.Web(p.request(f))
	}
	return by.Decoders.HTTP[p.Protocol].Decode(p.request(f))
}

// operation returns the probe's verb and effect: those of its change, if it makes one.
func (p probe) operation(by *judge.Judge) protocols.Action {
	actions := p.actions(by, nil)
	return actions[max(slices.IndexFunc(actions, func(a protocols.Action) bool { return changes(a.Effect) }), 0)]
}

func changes(e protocols.Effect) bool { return e != protocols.Read && e != protocols.Secret }

func (p probe) judge(by *judge.Judge, f blankValues) judge.Result {
	switch {
	case p.Method == "":
		// Where a credential is for a database, statements are judged though no rule names their protocol.
		return judge.Result{Decision: by.Firewall.Decide(p.To, p.actions(by, f))}
	case p.Action != nil && slices.Contains(by.Firewall.Decoders(p.To), p.Protocol):
		return judge.Result{Decision: by.Firewall.Decide(p.To, append(p.actions(by, f), protocols.Web(p.request(f))...))}
	}
	return by.Decide(p.request(f))
}

// mildest judges the probe on a resource that is like any other, and on one within each rule's pattern.
// It returns the mildest verdict, and the pattern if it takes one to get that.
func (p probe) mildest(by *judge.Judge, rules []firewall.Rule) (best judge.Result, on string) {
	best = p.judge(by, nil)
	path, _, _ := strings.Cut(p.Target, "?")
	for _, r := range rules {
		if r.Verdict <= best.Verdict || r.On.String() == "" {
			continue
		}
		template := path
		if r.Protocol == p.Protocol {
			template = p.Resource
		}
		for _, f := range valuesWithin(template, r.On.String()) {
			j := p.judge(by, f)
			if j.Verdict > best.Verdict && !p.excludes(f.fill(p.Resource)) {
				best = j
				on = r.On.String()
			}
		}
	}
	return best, on
}
