package proxy

import (
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
)

const (
	maxKeptValues    = 32 // parameters of a query, or values of a header
	maxKeptValueSize = 256
)

// webEvidence is what the web view reads of any request, beside Content-Type and Upgrade.
var webEvidence = protocols.Evidence{
	Params:  []string{"_method"},
	Headers: []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "Content-Encoding"},
}

// recordEvidence puts in a record what replay needs of a request, and returns all of its actions.
// judged is zero if the request did not get as far as the rules.
func (p *Policy) recordEvidence(r *trace.Record, req *protocols.Request, judged judge.Result) []protocols.Action {
	decided := r.Actions != nil
	if judged.Actions == nil {
		judged = p.Decide(req)
	}
	if judged.Views == nil { // a decoder has failed
		judged.Views = judged.Actions
		decided = false
	}
	recorder := &evidenceRecorder{policy: p, record: r}
	recorder.recordHead(req, judged.Views)
	recorder.recordBody(req)

	// A request that is refused by its head alone may have been decoded without its body.
	decodersHadAll := decided && r.Body != trace.Unseen && (!req.Partial || p.bodyNeed(req) != protocols.WholeBody)
	if complete := recorder.recordActions(judged.Actions); complete && decodersHadAll {
		r.Decoders = p.Firewall.Decoders(req.To)
	}
	if judged.Proven != nil && judged.Enforced().Verdict == firewall.Deny {
		decoded := p.Decide(req).Actions
		for i := range r.Details {
			r.Details[i].Unproven = len(decoded) != len(judged.Actions) || decoded[i].Effect != judged.Actions[i].Effect
		}
	}
	return judged.Actions
}

// recordBatch puts in a record the actions of a login or of statements.
func (p *Policy) recordBatch(r *trace.Record, run protocols.Batch) {
	recorder := &evidenceRecorder{policy: p, record: r}
	if run.WithoutLock != nil || run.WithLock != nil {
		r.Lock = &trace.Lock{
			Held:    run.Locked,
			Without: trace.DetailsWithActions(run.WithoutLock, recorder.actionText),
			With:    trace.DetailsWithActions(run.WithLock, recorder.actionText),
		}
	}
	if !recorder.recordActions(run.Actions) {
		r.Lock = nil
	}
}

// An evidenceRecorder puts in a record what a decoder needs to judge it later, and marks the gaps in that.
type evidenceRecorder struct {
	policy      *Policy
	record      *trace.Record
	actionBytes int // of the actions and their details so far
}

func (e *evidenceRecorder) KeepHeader(name string, values ...string) {
	e.keep(&e.record.Headers, name, values...)
}

func (e *evidenceRecorder) KeepSignatureScope(scope string) {
	e.record.SignatureScope = e.headText(scope)
}

func (e *evidenceRecorder) MarkIncomplete() { e.markGap(trace.InHead) }

func (e *evidenceRecorder) markGap(gap trace.Gap) {
	if !slices.Contains(e.record.Gaps, gap) {
		e.record.Gaps = append(e.record.Gaps, gap)
	}
}

// headText returns a value of the request's head, masked and clipped.
func (e *evidenceRecorder) headText(value string) string {
	kept := e.policy.redact(value)
	if kept != value || len(kept) > maxKeptValueSize {
		e.MarkIncomplete()
		return strings.ToValidUTF8(kept[:min(len(kept), maxKeptValueSize)], "")
	}
	return kept
}

func (e *evidenceRecorder) keep(in *map[string][]string, name string, values ...string) {
	if *in == nil {
		*in = map[string][]string{}
	}
	if len(values) > maxKeptValues || len(*in) >= maxKeptValues {
		e.MarkIncomplete()
		return
	}
	name = e.headText(name)
	kept := make([]string, len(values))
	for i, value := range values {
		kept[i] = e.headText(value)
	}
	(*in)[name] = kept // two protocols may ask for the same header
}

// recordHead takes the actions that the request was judged by, with its web view.
func (e *evidenceRecorder) recordHead(req *protocols.Request, views []protocols.Action) {
	r := e.record
	if r.Path != req.Path {
		e.markGap(trace.InPath)
	}
	if r.Method != req.Method {
		e.MarkIncomplete()
	}
	if req.Query != "" {
		e.recordQuery(req)
	}
	e.recordContentType(req.Header["Content-Type"])
	if req.Upgrade() != "" {
		e.KeepHeader("Upgrade", req.Header["Upgrade"]...)
	}
	e.recordHeaders(req, &webEvidence)
	for i := range e.policy.Decoders.Evidence {
		e.recordHeaders(req, &e.policy.Decoders.Evidence[i])
	}
	for _, a := range views {
		if a.Protocol == protocols.WebProtocol && !strings.EqualFold(a.Verb, req.Method) && !slices.Contains(r.Overrides, a.Verb) {
			r.Overrides = append(r.Overrides, a.Verb)
		}
	}
	if r.Overrides != nil && !req.Overridden() {
		e.MarkIncomplete() // the override is in the body, where only some decoders look
	}
}

func (e *evidenceRecorder) recordContentType(values []string) {
	if len(values) == 0 {
		return
	}
	values = slices.Clone(values)
	for i, value := range values {
		if mediaType, _, isMultipart := strings.Cut(value, "boundary="); isMultipart {
			values[i] = mediaType + "boundary=" + trace.Present
		}
	}
	e.KeepHeader("Content-Type", values...)
}

func (e *evidenceRecorder) recordHeaders(req *protocols.Request, wanted *protocols.Evidence) {
	for _, name := range wanted.Headers {
		if values, ok := req.Header[name]; ok {
			e.KeepHeader(name, values...)
		}
	}
	for _, name := range wanted.PresenceHeaders {
		if _, ok := req.Header[name]; ok {
			e.KeepHeader(name, trace.Present)
		}
	}
	if wanted.RecordHead != nil {
		wanted.RecordHead(req, e)
	}
}

// recordQuery keeps the values that name an operation, and the names of the other parameters.
func (e *evidenceRecorder) recordQuery(req *protocols.Request) {
	r := e.record
	query, err := url.ParseQuery(req.Query)
	if err != nil {
		e.MarkIncomplete()
	}
	for name, values := range query {
		wantsValue := func(wanted protocols.Evidence) bool {
			return slices.Contains(wanted.Params, name) && strings.HasPrefix(req.Path, wanted.PathPrefix)
		}
		switch {
		case wantsValue(webEvidence), slices.ContainsFunc(e.policy.Decoders.Evidence, wantsValue):
			e.keep(&r.Query, name, values...)
		case !protocols.LooksLikeIdentifier(name) || len(r.Params)+len(values) > maxKeptValues:
			e.MarkIncomplete() // it may be a key, or a search
		case len(values) == 1 && values[0] == "":
			e.keep(&r.Query, name, "") // a flag, as in ?uploads
		default:
			for _, value := range values {
				r.Params = append(r.Params, e.headText(name))
				if value == "" || strings.Contains("/"+value, "/.") {
					e.MarkIncomplete() // replay puts in an ordinary value, which cannot stand for this one
				}
			}
		}
	}
	slices.Sort(r.Params)
}

func (e *evidenceRecorder) recordBody(req *protocols.Request) {
	r := e.record
	switch {
	case req.Message:
		r.Body = trace.Message
	case len(req.Body) > 0:
		r.Body = trace.Seen
		r.BodySummary = e.bodySummary(req)
	case req.Partial:
		r.Body = trace.Unseen
	case !req.IsGetOrHead():
		r.Body = trace.NoBody
	}
}

// bodySummary returns the first that a protocol makes, unless it holds a secret.
func (e *evidenceRecorder) bodySummary(req *protocols.Request) []string {
	for _, wanted := range e.policy.Decoders.Evidence {
		if wanted.SummarizeBody == nil {
			continue
		}
		summary := wanted.SummarizeBody(req)
		if slices.ContainsFunc(summary, func(s string) bool { return e.policy.redact(s) != s }) {
			return nil
		}
		if summary != nil {
			return summary
		}
	}
	return nil
}

// actionText returns a text of an action, masked and clipped.
func (e *evidenceRecorder) actionText(s string) string {
	if s == "" {
		return ""
	}
	kept := e.policy.redactListed(s, e.actionBytes)
	e.actionBytes += len(kept)
	if kept != s {
		e.markGap(trace.InActions)
	}
	return kept
}

// recordActions keeps actions with their details, and reports whether all were within the limits.
func (e *evidenceRecorder) recordActions(actions []protocols.Action) (complete bool) {
	r := e.record
	r.Actions = slices.Clone(actions[:min(len(actions), maxTracedActions)])
	r.Details = nil
	for i := range r.Actions {
		a := &r.Actions[i]
		if a.Protocol != protocols.WebProtocol && e.actionBytes <= maxListed { // a web view follows from the method and the path
			r.Details = append(r.Details, trace.DetailOf(a, e.actionText))
		}
		a.Verb = e.actionText(a.Verb)
		a.Resource = e.actionText(a.Resource)
	}
	complete = len(r.Actions) == len(actions) && e.actionBytes <= maxListed
	if !complete {
		r.Details = nil
	}
	return complete
}
