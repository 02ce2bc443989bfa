package replay

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// judgeRequest tries each reading by each decoder with each web view.
func (e *evaluation) judgeRequest(req *protocols.Request) {
	scenarios := [][]judge.Decoded{nil}
	for _, name := range e.policy.Firewall.Decoders(e.to) {
		protocol := e.replayer(name)
		claim := protocol.Recognise(req)
		var next [][]judge.Decoded
		for _, actions := range protocol.readings(req, claim) {
			for _, scenario := range scenarios {
				next = append(next, append(slices.Clip(scenario), judge.Decoded{Actions: actions, Yields: claim.Yields}))
			}
		}
		scenarios = next
		if len(scenarios) > maxScenarios {
			scenarios = scenarios[:1]
			e.incomplete = true
		}
	}
	for _, view := range e.webViews(req) {
		for _, scenario := range scenarios {
			e.consider(e.policy.DecideDecoded(view, scenario))
		}
	}
}

// webViews returns requests that have the web views which the recorded one may have had.
func (e *evaluation) webViews(req *protocols.Request) []*protocols.Request {
	webViews := []*protocols.Request{req}
	if slices.Contains(e.Record.Gaps, trace.InPath) {
		e.Uncertain("a part of its path was masked or clipped")
		path := markUnrecorded(req.Path)
		if path == req.Path {
			path = "/" + spec.Unrecorded
		}
		paths := append([]string{path}, e.policy.Firewall.Samples(e.to, protocols.WebProtocol,
			globOf(protocols.Web(&protocols.Request{Path: path})[0].Resource), spec.Unrecorded)...)
		if strings.HasSuffix(req.Path, "...") {
			paths = append(paths, path+"/../"+spec.Unrecorded)
		}
		webViews = nil
		for _, path := range paths {
			webViews = append(webViews, modifiedCopy(req, func(r *protocols.Request) { r.Path = "/" + strings.TrimPrefix(path, "/") }))
		}
	}
	if e.MethodOverrides(req) != nil {
		e.Uncertain(spec.WhyNoBody)
		for _, view := range webViews {
			webViews = append(webViews, modifiedCopy(view, func(r *protocols.Request) { addMethodOverride(r, "") }))
		}
	}
	return webViews
}

// MethodOverrides returns the request as it is if a body that nobody has looked at names another method, or nil if it cannot.
func (e *evaluation) MethodOverrides(req *protocols.Request) []*protocols.Request {
	if e.Record.Body != trace.Unseen || e.logged != nil || !protocols.MayOverride(req, []byte(`_method=x&; name="_method"`)) {
		return nil
	}
	return []*protocols.Request{modifiedCopy(req, func(r *protocols.Request) { addMethodOverride(r, "") })}
}

// readings returns each list of actions that the decoder may have made of the request. A list is nil where it does not claim it.
func (r *replayer) readings(req *protocols.Request, claim protocols.Claim) [][]protocols.Action {
	record := r.Record
	headHasGaps := slices.Contains(record.Gaps, trace.InPath) ||
		slices.Contains(record.Gaps, trace.InHead) && (record.Full == nil || req.Partial && record.Overrides != nil)
	// A full record may have had a secret in its body or its query.
	isMasked := record.Full != nil && (bytes.Contains(req.Body, []byte(swap.Masked)) || strings.Contains(req.Query, swap.Masked))
	isComplete := !headHasGaps && !isMasked && !req.Partial && (record.Full != nil || record.Params == nil)

	if slices.Contains(record.Decoders, r.name) && (r.hints.LearnsFromServer || !isComplete) {
		if actions := r.recordedActions(r.name); actions != nil {
			return r.varyBy(r.hints.VaryRecorded, actions, req)
		}
		if !claim.Yields {
			return [][]protocols.Action{nil}
		}
	}
	if headHasGaps {
		r.Uncertain("a part of its path, query or header was masked or clipped")
		if r.hints.ClaimsAll {
			return r.anyActionScenarios(r.name)
		}
		return append(r.anyActionScenarios(r.name), nil)
	}
	var scenarios [][]protocols.Action
	for _, head := range r.sampleHeads(req) {
		scenarios = append(scenarios, r.decodeSamples(head)...)
	}
	if isMasked && slices.ContainsFunc(slices.Concat(scenarios...), func(a protocols.Action) bool { return a.Verb == "" }) {
		r.Uncertain("a part of it was masked")
		return append(scenarios, r.anyActionScenarios(r.name)...)
	}
	return scenarios
}

// sampleHeads returns the request with each kind of value that the decoder tells apart, in the parameters of which only the name is known.
func (r *replayer) sampleHeads(req *protocols.Request) (heads []*protocols.Request) {
	params := r.Record.Params
	if r.Record.SignatureScope != "" {
		params = slices.DeleteFunc(slices.Clone(params), isSignature)
	}
	if len(params) == 0 || r.Record.Full != nil {
		return []*protocols.Request{req}
	}
	values := []string{spec.Unrecorded}
	if r.hints.ParamValues != nil {
		values = append(values, r.hints.ParamValues(params)...)
	}
	for _, value := range values {
		query, _ := url.ParseQuery(req.Query) // it was encoded from the record
		for _, param := range params {
			query.Add(param, value)
		}
		heads = append(heads, modifiedCopy(req, func(head *protocols.Request) { head.Query = query.Encode() }))
	}
	return heads
}

// decodeSamples returns the readings of a request whose head is known, and whose body may not be.
func (r *replayer) decodeSamples(req *protocols.Request) (scenarios [][]protocols.Action) {
	samples, openEnded := r.sampleBodies(req)
	if openEnded || len(samples) > 1 {
		r.Uncertain(spec.WhyNoBody)
	}
	for _, sample := range samples {
		actions := r.Decode(sample)
		for i, a := range actions {
			if r.Record.Full != nil {
				actions[i] = mapTexts(a, strings.NewReplacer(swap.Masked, spec.Unrecorded).Replace)
			} else if a.Verb == "" && r.hints.OperationInQuery && strings.Contains(sample.Query, spec.Unrecorded) {
				r.Uncertain("the values of its query were not recorded")
				openEnded = true
			}
		}
		scenarios = append(scenarios, r.varyBy(r.hints.VaryDecoded, actions, req)...)
	}
	if openEnded {
		scenarios = append(scenarios, r.anyActionScenarios(r.name)...)
	}
	if r.hints.ClaimsByBody && req.Partial && !r.Recognise(spec.WithBodies(req, "", "")[0]).Recognised {
		scenarios = append(scenarios, nil)
	}
	return scenarios
}

func (r *replayer) sampleBodies(req *protocols.Request) (samples []*protocols.Request, openEnded bool) {
	claim := r.Recognise(req)
	switch {
	case !req.Partial || !claim.Recognised:
		return []*protocols.Request{req}, false
	case r.hints.SampleBodies == nil:
		return []*protocols.Request{req}, claim.Body != protocols.NoBody
	}
	return r.hints.SampleBodies(r, req, claim.Body)
}
