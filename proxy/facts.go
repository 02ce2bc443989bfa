package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/sigv4"
)

const (
	maxFacts = 32  // parameters of a query, or values of a header
	maxFact  = 256 // bytes of one
)

// The parameters whose values name an operation: anywhere, and below a container registry's /v2.
var (
	operationParams = []string{
		"Action", "Version", "Operation", "operation", ":action", "service", "watch", "dryRun", "_method", "x-id", "list-type",
		"select-type",
	}
	registryParams = []string{"mount", "from", "tag"}
)

// A notary puts in a record what a decoder needs to judge it later, and notes where that falls short.
type notary struct {
	policy *Policy
	record *trace.Record
	spent  int // bytes of the actions and their details
}

func (n *notary) gap(in trace.Gap) {
	if !slices.Contains(n.record.Gaps, in) {
		n.record.Gaps = append(n.record.Gaps, in)
	}
}

// fact returns a value of the request's head as it is kept.
func (n *notary) fact(value string) string {
	kept := n.policy.redact(value)
	if kept != value || len(kept) > maxFact {
		n.gap(trace.InHead)
		return strings.ToValidUTF8(kept[:min(len(kept), maxFact)], "")
	}
	return kept
}

func (n *notary) add(to *map[string][]string, name string, values ...string) {
	if *to == nil {
		*to = map[string][]string{}
	}
	if len(values) > maxFacts || len(*to) >= maxFacts {
		n.gap(trace.InHead)
		return
	}
	name = n.fact(name)
	for _, value := range values {
		(*to)[name] = append((*to)[name], n.fact(value))
	}
}

// request notes all but the actions. views are those that it was judged by.
func (n *notary) request(req *protocols.Request, views []protocols.Action) {
	r := n.record
	if r.Path != req.Path {
		n.gap(trace.InPath)
	}
	if req.Query != "" {
		n.query(req)
	}
	for name, values := range req.Header {
		n.header(req, name, values)
	}
	scope, err := signatureScope(req)
	r.Signed = n.fact(scope)
	if err != nil || r.Method != req.Method {
		n.gap(trace.InHead)
	}
	for _, a := range views {
		if a.Protocol == protocols.WebProtocol && !strings.EqualFold(a.Verb, req.Method) && !slices.Contains(r.Overrides, a.Verb) {
			r.Overrides = append(r.Overrides, a.Verb)
		}
	}
	if r.Overrides != nil && !req.Overridden() {
		n.gap(trace.InHead) // it is in the body, where only some decoders look
	}
	switch {
	case req.Message:
		r.Body = trace.Message
	case len(req.Body) > 0:
		r.Body = trace.Seen
		if gist := gistOf(req); !slices.ContainsFunc(gist, func(s string) bool { return n.policy.redact(s) != s }) {
			r.Gist = gist
		}
	case req.Partial:
		r.Body = trace.Unseen
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		r.Body = trace.NoBody
	}
}

func (n *notary) query(req *protocols.Request) {
	r := n.record
	query, err := url.ParseQuery(req.Query)
	isGits := len(query) == 1 && strings.Contains(query.Get("service"), "git-")
	if err != nil || isGits && query.Encode() != req.Query {
		n.gap(trace.InHead) // git takes its one parameter in one spelling
	}
	for name, values := range query {
		switch {
		case slices.Contains(operationParams, name), strings.HasPrefix(req.Path, "/v2/") && slices.Contains(registryParams, name):
			n.add(&r.Query, name, values...)
		case !isWord(name) || len(r.Params)+len(values) > maxFacts:
			n.gap(trace.InHead) // it may be a key, or a search
		case len(values) == 1 && values[0] == "":
			n.add(&r.Query, name, "") // as S3 names an operation
		default:
			for _, value := range values {
				r.Params = append(r.Params, n.fact(name))
				if value == "" || strings.Contains("/"+value, "/.") {
					n.gap(trace.InHead) // no ordinary value stands for this one
				}
			}
		}
	}
	slices.Sort(r.Params)
}

// isWord tells the name of a parameter from data.
func isWord(s string) bool {
	digits := 0
	for _, c := range []byte(s) {
		if '0' <= c && c <= '9' {
			digits++
		} else if lower := c | 0x20; (lower < 'a' || lower > 'z') && !strings.ContainsRune("-_.:[]$", rune(c)) {
			return false
		}
	}
	return s != "" && len(s) <= 48 && digits <= 3
}

// header keeps what some decoder reads of one.
func (n *notary) header(req *protocols.Request, name string, values []string) {
	keep := func(values ...string) { n.add(&n.record.Headers, name, values...) }
	only := func(word string) {
		if strings.Contains(strings.ToLower(strings.Join(values, ",")), word) {
			keep(word)
		}
	}
	switch name {
	case "X-Amz-Target", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "Content-Encoding", "Smithy-Protocol",
		"X-Amz-Copy-Source", "X-Amz-Rename-Source", "X-Result-Detail", "Mcp-Method":
		keep(values...)
	case "Content-Type":
		for _, value := range values {
			if kind, _, parted := strings.Cut(value, "boundary="); parted {
				value = kind + "boundary=" + trace.Present
			}
			keep(value)
		}
	case "Upgrade":
		if req.Upgrade() != "" {
			keep(values...)
		}
	case "User-Agent":
		if len(values) > 0 && strings.HasPrefix(values[0], "git/") {
			keep("git/")
		}
	case "Accept":
		only("text/event-stream")
	case "Sec-Websocket-Protocol":
		only("mcp")
	case "Sudo", "Mcp-Session-Id", "Mcp-Protocol-Version", "X-Explode-Archive", "X-Explode-Archive-Atomic", "X-Minio-Force-Delete",
		"X-Amz-Meta-Snowball-Auto-Extract", "X-Amz-Object-Attributes", "X-Amz-Request-Route", "X-Amz-Account-Id":
		keep(trace.Present)
	default:
		if strings.HasPrefix(name, "Impersonate-") {
			keep(values...)
		} else if strings.HasPrefix(name, "Impersonate_") || strings.HasPrefix(name, "Mcp_") {
			n.gap(trace.InHead)
		}
	}
}

// text returns a text of an action as it is kept.
func (n *notary) text(s string) string {
	if s == "" {
		return ""
	}
	kept := n.policy.listed(s, n.spent)
	n.spent += len(kept)
	if kept != s {
		n.gap(trace.InActions)
	}
	return kept
}

// actions notes them with their details, and reports whether all have found room.
func (n *notary) actions(actions []protocols.Action) (whole bool) {
	r := n.record
	r.Actions, r.Details = slices.Clone(actions[:min(len(actions), maxTracedActions)]), nil
	for i := range r.Actions {
		a := &r.Actions[i]
		if a.Protocol != protocols.WebProtocol && n.spent <= maxListed { // a web view follows from the method and the path
			r.Details = append(r.Details, trace.DetailOf(a, n.text))
		}
		a.Verb, a.Resource = n.text(a.Verb), n.text(a.Resource)
	}
	whole = len(r.Actions) == len(actions) && n.spent <= maxListed
	if !whole {
		r.Details = nil
	}
	return whole
}

// noteRequest fills in what replay needs of the exchange.
func (x *exchange) noteRequest(r *trace.Record) {
	n, j := notary{policy: x.upstream.Policy, record: r}, x.judgement
	decided := r.Actions != nil
	if j.Actions == nil {
		j = x.upstream.Decide(&x.req)
	}
	if j.Views == nil { // a decoder has failed
		j.Views, decided = j.Actions, false
	}
	n.request(&x.req, j.Views)
	// A request that is refused by its head alone may have been decoded without its body.
	hadAll := decided && r.Body != trace.Unseen && (!x.req.Partial || x.upstream.need(&x.req) != protocols.WholeBody)
	if whole := n.actions(j.Actions); whole && hadAll {
		r.Decoders = x.upstream.Firewall.Decoders(x.req.To)
	}
	if j.Proven != nil && j.Enforced().Verdict == firewall.Deny {
		shown := x.upstream.Decide(&x.req).Actions
		for i := range r.Details {
			r.Details[i].Unproven = len(shown) != len(j.Actions) || shown[i].Effect != j.Actions[i].Effect
		}
	}
	if x.upstream.TraceFull && r.Kind == trace.Request {
		r.Full = x.inFull(j.Actions)
	}
}

// noteRun fills in the actions of a login or of statements.
func (p *Policy) noteRun(r *trace.Record, run protocols.Run) {
	n := notary{policy: p, record: r}
	if run.WithoutLock != nil || run.WithLock != nil {
		r.Lock = &trace.Lock{
			Held: run.Locked, Without: trace.Standalone(run.WithoutLock, n.text), With: trace.Standalone(run.WithLock, n.text),
		}
	}
	if !n.actions(run.Actions) {
		r.Lock = nil
	}
}

// signatureScope returns "REGION/SERVICE" of a request's AWS signature, or "" if it has none.
func signatureScope(r *protocols.Request) (string, error) {
	isSignature := func(value string) bool { return strings.HasPrefix(value, "AWS") }
	if !slices.ContainsFunc(r.Header["Authorization"], isSignature) && r.Query == "" {
		return "", nil
	}
	signature, err := sigv4.Parse(r.Header, r.Query)
	if err != nil || signature == nil {
		return "", err
	}
	return signature.Region + "/" + signature.Service, nil
}
