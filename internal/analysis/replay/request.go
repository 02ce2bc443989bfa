package replay

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"verbot/aws"
	"verbot/firewall/judge"
	"verbot/git"
	"verbot/git/forge"
	"verbot/internal/trace"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/packages"
	"verbot/swap"
)

const whyBody = "its body was not recorded"

// judgeRequest tries each reading by each decoder with each web view.
func (t *trial) judgeRequest(req *protocols.Request) {
	worlds := [][]judge.Decoded{nil}
	for _, name := range t.policy.Firewall.Decoders(t.to) {
		decoder := t.policy.Decoders.HTTP[name]
		claim := decoder.Recognise(req)
		var next [][]judge.Decoded
		for _, actions := range t.readings(name, req, claim) {
			for _, world := range worlds {
				next = append(next, append(slices.Clip(world), judge.Decoded{Actions: actions, Yields: claim.Yields}))
			}
		}
		worlds = next
		if len(worlds) > maxWorlds {
			worlds, t.endless = worlds[:1], true
		}
	}
	for _, view := range t.views(req) {
		for _, world := range worlds {
			t.consider(t.policy.DecideDecoded(view, world))
		}
	}
}

// views returns requests that have the web views which the recorded one may have had.
func (t *trial) views(req *protocols.Request) []*protocols.Request {
	views := []*protocols.Request{req}
	if slices.Contains(t.Record.Gaps, trace.InPath) {
		t.doubt("a part of its path was masked or clipped")
		path := holed(req.Path)
		if path == req.Path {
			path = "/" + hole
		}
		paths := append([]string{path}, t.policy.Firewall.Samples(t.to, protocols.WebProtocol,
			globOf(protocols.Web(&protocols.Request{Path: path})[0].Resource), hole)...)
		if strings.HasSuffix(req.Path, "...") {
			paths = append(paths, path+"/../"+hole)
		}
		views = nil
		for _, path := range paths {
			views = append(views, with(req, func(r *protocols.Request) { r.Path = "/" + strings.TrimPrefix(path, "/") }))
		}
	}
	if t.mayOverride(req) {
		t.doubt(whyBody)
		for _, view := range views {
			views = append(views, with(view, func(r *protocols.Request) { override(r, "") }))
		}
	}
	return views
}

// mayOverride reports whether a body that nobody has looked at may name another method.
func (t *trial) mayOverride(req *protocols.Request) bool {
	return t.Record.Body == trace.Unseen && t.audited == nil && protocols.MayOverride(req, []byte(`_method=x&; name="_method"`))
}

// readings returns the actions that a decoder may have made of the request. They are nil where it does not claim it.
func (t *trial) readings(name string, req *protocols.Request, claim protocols.Claim) [][]protocols.Action {
	r := t.Record
	// blurred says that the head is not known in full, and masked that a full record had a secret in its body or query.
	blurred := slices.Contains(r.Gaps, trace.InPath) ||
		slices.Contains(r.Gaps, trace.InHead) && (r.Full == nil || req.Partial && r.Overrides != nil)
	masked := r.Full != nil && (bytes.Contains(req.Body, []byte(swap.Masked)) || strings.Contains(req.Query, swap.Masked))
	whole := !blurred && !masked && !req.Partial && (r.Full != nil || r.Params == nil)
	// These two have learned from the server what no request shows.
	learned := name == git.Name || name == mcp.Name
	if slices.Contains(r.Decoders, name) && (learned || !whole) {
		if actions := t.recorded(name); actions != nil {
			return t.vary(actions, func(a protocols.Action) []protocols.Action { return t.refit(a, req) })
		} else if !claim.Yields {
			return [][]protocols.Action{nil}
		}
	}
	if blurred {
		t.doubt("a part of its path, query or header was masked or clipped")
		if claimsAll := name == k8s.Name || name == aws.Name || name == packages.Name; claimsAll {
			return t.anything(name)
		}
		return append(t.anything(name), nil)
	}
	var worlds [][]protocols.Action
	for _, head := range t.heads(name, req) {
		worlds = append(worlds, t.decode(name, head)...)
	}
	if masked && slices.ContainsFunc(slices.Concat(worlds...), func(a protocols.Action) bool { return a.Verb == "" }) {
		t.doubt("a part of it was masked")
		return append(worlds, t.anything(name)...)
	}
	return worlds
}

// heads returns the request with each kind of value that a decoder tells apart, in the parameters of which only the name is known.
func (t *trial) heads(name string, req *protocols.Request) (heads []*protocols.Request) {
	params := t.Record.Params
	if t.Record.Signed != "" {
		params = slices.DeleteFunc(slices.Clone(params), isSignature)
	}
	if len(params) == 0 || t.Record.Full != nil {
		return []*protocols.Request{req}
	}
	values := []string{hole}
	switch {
	case name == k8s.Name && slices.Contains(params, "fieldSelector"):
		values = append(values, "metadata.name="+hole)
	case name == forge.Name:
		values = append(values, "false", "/merge", "refs/"+hole, "refs/tags/"+hole, "refs/replace/"+hole)
	}
	for _, value := range values {
		query, _ := url.ParseQuery(req.Query) // it was encoded from the record
		for _, param := range params {
			query.Add(param, value)
		}
		heads = append(heads, with(req, func(r *protocols.Request) { r.Query = query.Encode() }))
	}
	return heads
}

// decode returns the readings of a request whose head is known.
func (t *trial) decode(name string, req *protocols.Request) (worlds [][]protocols.Action) {
	decoder := t.policy.Decoders.HTTP[name]
	probes, open := []*protocols.Request{req}, false
	if claim := decoder.Recognise(req); req.Partial && claim.Recognised {
		probes, open = t.probes(name, req, claim.Body)
		if open || len(probes) > 1 {
			t.doubt(whyBody)
		}
	}
	for _, probe := range probes {
		actions := t.policy.Decode(name, probe)
		for i, a := range actions {
			if t.Record.Full != nil {
				actions[i] = rewrite(a, strings.NewReplacer(swap.Masked, hole).Replace)
			}
			// The values may have held the operation, as they do in GraphQL, or have chosen between two.
			if a.Verb == "" && t.Record.Full == nil && strings.Contains(probe.Query, hole) && (name == forge.Name || name == aws.Name) {
				t.doubt("the values of its query were not recorded")
				open = true
			}
		}
		worlds = append(worlds, t.vary(actions, func(a protocols.Action) []protocols.Action { return t.widen(a, req) })...)
	}
	if open {
		worlds = append(worlds, t.anything(name)...)
	}
	if name == mcp.Name && req.Partial && !decoder.Recognise(bodied(req, "")).Recognised {
		worlds = append(worlds, nil) // only its body could have made it a message
	}
	return worlds
}
