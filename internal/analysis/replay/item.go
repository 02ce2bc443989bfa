// Package replay judges recorded traffic by a policy, with the decoders and the firewall of the live proxy.
// It contacts nobody and reads no secret. Where a verdict depends on what was not recorded, it says so.
package replay

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/sigv4"
)

// An Item is one recorded request, run of statements or flow.
type Item struct {
	// Record is the trace's, or one made from a HAR entry or a server's log, which has no verdict and no actions.
	Record *trace.Record

	// LoggedBy is the protocol whose server's log the item is from, or nil.
	LoggedBy *spec.Protocol
	logged   *spec.LoggedRequest

	// request is set where the recording is no trace. It is Partial if its body is missing.
	request *protocols.Request
	// messages are those that the client sent on the request's WebSocket.
	messages [][]byte
}

// FromRecord returns nil for a record that is about no request, statement or flow.
func FromRecord(r *trace.Record) *Item {
	if r.Kind != trace.Request && r.Kind != trace.Firewall || r.Host == "" {
		return nil
	}
	return &Item{Record: r}
}

func itemOf(req *protocols.Request, r *trace.Record) *Item {
	r.Kind = trace.Request
	r.Host = req.To.Host
	r.Port = req.To.Port
	r.Method = req.Method
	r.Path = req.Path
	switch {
	case req.Partial:
		r.Body = trace.Unseen
	case len(req.Body) > 0:
		r.Body = trace.Seen
		r.BytesOut = int64(len(req.Body))
	default:
		r.Body = trace.NoBody
	}
	return &Item{Record: r, request: req}
}

// To returns where the item went. A server's log names no host, so for its items that is empty until Place is called.
func (i *Item) To() protocols.Endpoint {
	return protocols.Endpoint{Host: i.Record.Host, Port: i.Record.Port}
}

// Place gives an item that names no host the endpoint of its server, and the path below which that is served.
func (i *Item) Place(at protocols.Endpoint, prefix string) {
	if r := i.Record; r.Host == "" && i.request != nil {
		r.Host = at.Host
		r.Port = at.Port
		r.Path = prefix + r.Path
		i.request.To = at
		i.request.Host = at.Host
		i.request.Path = r.Path
	}
}

// Request returns the HTTP request as far as it is known, or nil for statements and flows.
// It is Partial, and has no Body, unless all of that was recorded.
func (i *Item) Request() *protocols.Request {
	r := i.Record
	if i.request != nil {
		return modifiedCopy(i.request, func(*protocols.Request) {})
	} else if r.Method == "" {
		return nil
	}
	req := &protocols.Request{
		To: i.To(), Method: r.Method, Host: r.Host, Path: r.Path, Query: url.Values(r.Query).Encode(), Header: http.Header{},
		Partial: r.Body != trace.NoBody && (r.Body != "" || r.BytesOut > 0), Message: r.Body == trace.Message,
	}
	if full := r.Full; full == nil {
		maps.Copy(req.Header, r.Headers)
	} else {
		maps.Copy(req.Header, full.Request.Header)
		req.Query = full.Query
		if req.Partial && !full.Request.Cut {
			req.Body = append([]byte(full.Request.Text), full.Request.Data...)
			req.Partial = false
		}
	}
	if r.Headers["Upgrade"] != nil {
		req.Header.Set("Connection", "Upgrade")
	}
	if r.Overrides != nil && req.Body == nil {
		addMethodOverride(req, r.Overrides...)
	}
	if region, service, signed := strings.Cut(r.SignatureScope, "/"); signed {
		addSignatureScope(req, region, service)
	}
	return req
}

// modifiedCopy returns a changed copy of a request.
func modifiedCopy(r *protocols.Request, change func(*protocols.Request)) *protocols.Request {
	changed := *r
	changed.Header = r.Header.Clone()
	change(&changed)
	return &changed
}

// addMethodOverride has a request ask to be taken for other methods.
func addMethodOverride(r *protocols.Request, methods ...string) {
	const name = "X-Http-Method-Override"
	for _, method := range methods {
		r.Header[name] = append(slices.Clip(r.Header[name]), cmp.Or(method, "?"))
	}
}

// addSignatureScope gives a request a signature that has nothing but a scope, in place of the one that was not recorded.
func addSignatureScope(r *protocols.Request, region, service string) {
	r.Query = strings.Join(slices.DeleteFunc(strings.Split(r.Query, "&"), isSignature), "&")
	r.Header.Set("Authorization", sigv4.V4+" Credential=-/-/"+region+"/"+service+"/aws4_request")
}

func isSignature(field string) bool {
	name, _, _ := strings.Cut(field, "=")
	return sigv4.IsParameter(name)
}

// recordedVerdict returns the verdict that the rules gave, or "" if they were not asked.
func (i *Item) recordedVerdict() string {
	if r := i.Record; r.RuleVerdict != "" || i.refusedBy() != "" {
		return r.RuleVerdict
	}
	return i.Record.Verdict
}

// refusedBy returns the check, other than the rules, that refused the item. A rule is named by its file.
func (i *Item) refusedBy() string {
	r := i.Record
	if r.RuleVerdict != "" || r.Verdict == "deny" && r.Rule != "default" && !strings.ContainsAny(r.Rule, ":.") {
		return r.Rule
	}
	return ""
}
