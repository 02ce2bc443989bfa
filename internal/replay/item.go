// Package replay judges recorded traffic by a policy, with the decoders and the firewall of the live proxy.
// It contacts nobody and reads no secret. Where a verdict hangs on what was not recorded, it says so.
package replay

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"verbot/protocols"
	"verbot/trace"
)

// An Item is one recorded request, run of SQL statements or flow.
type Item struct {
	// Record is the trace's, or one made from a HAR entry or an audit event, which has no verdict and no actions.
	Record *trace.Record
}

// FromRecord returns nil for a record that is about no request, statement or flow.
func FromRecord(r *trace.Record) *Item {
	if r.Kind != trace.Request && r.Kind != trace.Firewall || r.Host == "" {
		return nil
	}
	return &Item{Record: r}
}

// To returns where the item went. An audit log names no host, so that of its items is empty.
func (i *Item) To() protocols.Endpoint {
	return protocols.Endpoint{Host: i.Record.Host, Port: i.Record.Port}
}

// Request returns the HTTP request as far as it is known, or nil for SQL and flows.
func (i *Item) Request() *protocols.Request {
	r := i.Record
	if r.Method == "" {
		return nil
	}
	req := &protocols.Request{
		To: i.To(), Method: r.Method, Host: r.Host, Path: r.Path, Query: url.Values(r.Query).Encode(),
		Header: http.Header{}, Partial: r.BytesOut > 0,
	}
	for name, values := range r.Headers {
		req.Header[name] = values
	}
	if req.Header["Upgrade"] != nil {
		req.Header.Set("Connection", "Upgrade")
	}
	return req
}

// Read yields the items of a trace with its rotated files, a HAR file or a Kubernetes audit log, gzipped or
// not; "-" is standard input. Reading carries on after a *trace.LineError, which is a note for the user.
// Any other error is the last thing yielded.
func Read(ctx context.Context, path string) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for r, err := range trace.Read(ctx, path, false) {
			var item *Item
			if err == nil {
				item = FromRecord(r)
			}
			if (item != nil || err != nil) && !yield(item, err) {
				return
			}
		}
	}
}
