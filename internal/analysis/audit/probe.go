package audit

import (
	"net/http"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/sql/postgres"
)

// A probe is a request that stands for a verb on some resources. It is put to the policy, and never sent.
type probe struct {
	to       protocols.Endpoint
	protocol string
	granted  Grant
	// scope is a glob of its resources. resource is one of them, with blanks as in target and body.
	scope, resource string
	// With a database in place of a method, the body is SQL.
	method, target, body, database string
	// action stands in for the decoder's, where a request alone cannot show it.
	action *protocols.Action
	// segment, if set, tells its uses by their path, where a resource does not name the repository.
	segment string
	// except are globs of the resources in its scope that other probes stand for.
	except []string
}

// covers reports whether a glob matches a resource, or the repository of which that is a part.
func covers(glob, resource string) bool {
	pattern := firewall.NewPattern(glob)
	return pattern.Matches(resource) || pattern.Matches(repositoryIn(resource))
}

func (p *probe) leavesOut(resource string) bool {
	return slices.ContainsFunc(p.except, func(glob string) bool { return covers(glob, resource) })
}

func (p *probe) request(f filling) *protocols.Request {
	r := &protocols.Request{To: p.to, Method: p.method, Host: p.to.Host, Header: http.Header{}, Body: []byte(f.fill(p.body))}
	r.Path, r.Query, _ = strings.Cut(f.fill(p.target), "?")
	if p.body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	if p.protocol == k8s.Name {
		r.Path = strings.Replace(r.Path, "/namespaces/"+noNamespace+"/", "/", 1)
	}
	return r
}

// actions returns what the probe does in its own protocol, whatever the policy reads it as.
func (p *probe) actions(by *judge.Judge, f filling) []protocols.Action {
	switch {
	case p.action != nil:
		a := *p.action
		a.Resource = f.fill(p.resource)
		a.Parent = repositoryIn(a.Resource)
		return []protocols.Action{a}
	case p.database != "":
		return postgres.Explain(p.database, f.fill(p.body), func(actions []protocols.Action) bool {
			return by.DecideStream(p.to, actions).Verdict == firewall.Allow
		})
	case p.protocol == protocols.WebProtocol:
		return protocols.Web(p.request(f))
	}
	return by.Decoders.HTTP[p.protocol].Decode(p.request(f))
}

// deed returns the probe's verb and effect: those of its change, if it makes one.
func (p *probe) deed(by *judge.Judge) protocols.Action {
	actions := p.actions(by, nil)
	return actions[max(slices.IndexFunc(actions, func(a protocols.Action) bool { return changes(a.Effect) }), 0)]
}

func changes(e protocols.Effect) bool { return e != protocols.Read && e != protocols.Secret }

func (p *probe) judge(by *judge.Judge, f filling) judge.Result {
	switch {
	case p.method == "":
		// Where a credential is for a database, statements are judged though no rule names their protocol.
		return judge.Result{Decision: by.Firewall.Decide(p.to, p.actions(by, f))}
	case p.action != nil && slices.Contains(by.Firewall.Decoders(p.to), p.protocol):
		return judge.Result{Decision: by.Firewall.Decide(p.to, append(p.actions(by, f), protocols.Web(p.request(f))...))}
	}
	return by.Decide(p.request(f))
}

// mildest judges the probe on a resource that is like any other, and on one within each rule's pattern.
// It returns the mildest verdict, and the pattern if it takes one to get that.
func (p *probe) mildest(by *judge.Judge, rules []firewall.Rule) (best judge.Result, on string) {
	best = p.judge(by, nil)
	path, _, _ := strings.Cut(p.target, "?")
	for _, r := range rules {
		if r.Verdict <= best.Verdict || r.On.String() == "" {
			continue
		}
		template := path
		if r.Protocol == p.protocol {
			template = p.resource
		}
		for _, f := range fillings(template, r.On.String()) {
			j := p.judge(by, f)
			if j.Verdict > best.Verdict && !p.leavesOut(f.fill(p.resource)) {
				best, on = j, r.On.String()
			}
		}
	}
	return best, on
}
