package learn

import (
	"slices"
	"strings"

	"verbot/aws"
	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/git"
	"verbot/internal/analysis/replay"
	"verbot/internal/host/text"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
	"verbot/sql/postgres"
)

// read returns an item's actions, as the decoders of its endpoint see them.
func (l *ledger) read(to protocols.Endpoint, item *replay.Item, fate fate) (needs []*need) {
	r, req := item.Record, item.Request()
	if req == nil && r.Actions == nil {
		return []*need{{Action: protocols.Action{Protocol: firewall.TCP}, count: 1}}
	}
	reader := l.reader(to)
	if r.Lock != nil && r.Lock.Held { // the server saw to it that no function wrote
		reader = l.allowing(firewall.ReadOnly, postgres.Name)
	}
	for _, a := range replay.Judge(reader, item).Actions {
		a.Verb = text.Clip(a.Verb, maxWritten)
		if a.Protocol == git.Name && a.Assumed && a.Verb == "force-push" && fate == passed {
			a.Verb, a.Effect = "update", protocols.Write
		}
		n := &need{Action: a, count: 1}
		if a.Protocol == git.Name && a.Assumed {
			n.caveat = "add force-push if history was rewritten, which the recording does not tell"
		}
		decoder := l.decoders.HTTP[a.Protocol]
		if req != nil && req.Partial && decoder != nil && decoder.Recognise(req).Body != protocols.NoBody &&
			!slices.ContainsFunc(r.Actions, func(b protocols.Action) bool { return b.Protocol == a.Protocol }) {
			needs = append(needs, withoutBody(n, req, r.Gist != nil)...)
		} else {
			needs = append(needs, n)
		}
	}
	return needs
}

func (l *ledger) reader(to protocols.Endpoint) *judge.Judge {
	if l.readers[to] == nil {
		l.readers[to] = l.allowing("", l.hosts.speaks(to)...)
	}
	return l.readers[to]
}

// allowing returns a policy whose only use is to have the decoders of some protocols run.
func (l *ledger) allowing(mode firewall.Mode, names ...string) *judge.Judge {
	var rules []firewall.Rule
	for _, protocol := range names {
		rules = append(rules, firewall.Rule{Verdict: firewall.Allow, Protocol: protocol, Mode: mode})
	}
	return &judge.Judge{Firewall: firewall.New(firewall.NewTable(rules, firewall.Rule{Verdict: firewall.Allow}), nil), Decoders: l.decoders}
}

// withoutBody returns the least that a need amounts to, where its decoder has not seen the body. A decoder
// assumes the worst of that, and a policy that allowed the worst would be too wide.
func withoutBody(n *need, req *protocols.Request, hasGist bool) (needs []*need) {
	plainly := func(verb, resource string, effect protocols.Effect, lacking string) *need {
		return &need{
			Action: protocols.Action{Protocol: n.Protocol, Verb: verb, Resource: resource, Effect: effect},
			count:  1, caveat: "the recording does not hold " + lacking,
		}
	}
	switch repository, _, _ := strings.Cut(n.Resource, ":"); {
	case n.Protocol == git.Name && n.Verb != "" && !hasGist && strings.HasSuffix(req.Path, "/git-receive-pack"):
		return []*need{
			plainly("create", repository, protocols.Write, "the refs"), plainly("update", repository, protocols.Write, "the refs"),
		}
	case n.Protocol == model.Name && n.Effect == protocols.Unknown:
		n = plainly("infer", "-", protocols.Read, "the tools")
	case n.Protocol == mcp.Name && req.Header["Mcp-Session-Id"] == nil && req.Header["Mcp-Protocol-Version"] == nil:
		for _, a := range protocols.Web(req) { // the decoder claims any body that it cannot see
			needs = append(needs, &need{Action: a, count: 1})
		}
		return needs
	case n.Protocol == mcp.Name:
		n = plainly("tools/list", n.Resource, protocols.Read, "the tools that were called")
	case n.Protocol == aws.Name && n.Verb != "" && !strings.HasPrefix(n.Verb, "s3:") && !strings.Contains(n.Resource, "/"):
		n = plainly(n.Verb, n.Resource, n.Effect, "the names")
		n.Within = n.Resource + "/**"
	case n.Protocol == aws.Name && n.Family == "s3:DeleteObject" && n.Verb != n.Family:
		n.MayTouchAny, n.MayTouch, n.Within, n.caveat = false, nil, n.Resource+"/**", "the recording does not hold the keys"
	case n.Protocol == k8s.Name && n.Verb == "create" && n.Within != "":
		n.caveat = "the recording does not hold the names"
	case n.Verb == "":
		n.caveat = "the recording does not hold its body"
	}
	return []*need{n}
}

// forgetOpenings drops the web needs at an MCP server's path. The request that opens a session has none of MCP's headers.
func (l *ledger) forgetOpenings() {
	for at, server := range l.accounts {
		web := l.accounts[place{at.to, protocols.WebProtocol}]
		if web != nil && at.protocol == mcp.Name {
			for _, n := range server.passed {
				delete(web.passed, needKey{deed{verb: "POST", effect: protocols.Write}, n.Resource})
			}
		}
	}
}
