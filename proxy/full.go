package proxy

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
)

const (
	maxFullBody = 64 << 10
	// maxMasked is more than is kept, so that the cut cannot leave the start of a secret behind.
	maxMasked = maxFullBody + 16<<10
)

// overhear keeps the start of what the guest is sent, for a full trace.
func (x *exchange) overhear(piece []byte) {
	if x.upstream.TraceFull {
		x.heard = append(x.heard, piece[:min(len(piece), maxMasked-len(x.heard))]...)
	}
}

// inFull returns the exchange as the guest saw it, and so without the credentials that were put into it.
func (x *exchange) inFull(actions []protocols.Action) *trace.Full {
	p := x.upstream.Policy
	full := &trace.Full{Query: p.Credentials.Mask(x.req.Query), Request: p.partOf(x.req.Header, x.req.Body, x.req.Partial)}
	if x.answered {
		body, cut := x.heard, int64(len(x.heard)) < x.record.BytesIn
		if codings := codingsOf(x.w.Header()); codings != nil && len(body) > 0 {
			body, cut = unpackStart(body, codings)
		}
		full.Response = new(p.partOf(x.w.Header(), body, cut))
	}
	// A stored secret has no shape by which it could be found.
	if slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect == protocols.Secret }) ||
		strings.Contains(x.req.Path, "/secrets") {
		for _, part := range []*trace.Part{&full.Request, full.Response} {
			if part != nil && len(part.Text)+len(part.Data) > 0 {
				*part = trace.Part{Header: part.Header, Cut: true}
			}
		}
	}
	return full
}

func unpackStart(packed []byte, codings []string) (plain []byte, cut bool) {
	r, err := decompress(bytes.NewReader(packed), codings)
	if err != nil {
		return nil, true
	}
	defer r.Close()
	plain, err = io.ReadAll(io.LimitReader(r, maxMasked))
	return plain, err != nil || len(plain) == maxMasked
}

func (p *Policy) partOf(h http.Header, body []byte, cut bool) trace.Part {
	part, room := trace.Part{Header: map[string][]string{}}, maxHeaderBytes
	for name, values := range h {
		for _, value := range values {
			room -= len(name) + len(value)
			if room > 0 {
				key := p.redact(name)
				part.Header[key] = append(part.Header[key], p.Credentials.MaskHeader(name, value))
			}
		}
	}
	start := string(body[:min(len(body), maxMasked)])
	cut = cut || len(start) < len(body)
	if cut { // it may end within a secret, or a character
		start = start[:strings.LastIndexAny(start, " \t\r\n\"&,<>")+1]
	}
	masked, kind := p.Credentials.Mask(start), strings.ToLower(h.Get("Content-Type"))
	part.Cut = cut || len(masked) > maxFullBody
	switch {
	case utf8.ValidString(masked) && !strings.Contains(kind, "protobuf") && !strings.Contains(kind, "cbor") && !isGRPC(h):
		part.Text = text.Clip(masked, maxFullBody)
	case masked == start && !part.Cut && (strings.Contains(kind, "kubernetes.protobuf") || strings.Contains(kind, "cbor")):
		part.Data = []byte(masked)
	default: // such as an archive, in which a secret would not be found
		part.Cut = len(body) > 0 || cut
	}
	return part
}
