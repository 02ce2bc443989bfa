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

// A capturedResponse is the start of what the guest was sent, for "set trace full".
type capturedResponse struct {
	header http.Header
	start  []byte // of the body, up to maxMasked bytes
	size   int64  // of the whole body
}

// fullTrace returns an exchange as the guest saw it, and so without the credentials that were put into it.
// The response is nil if there was none.
func (p *Policy) fullTrace(req *protocols.Request, actions []protocols.Action, response *capturedResponse) *trace.Full {
	full := &trace.Full{Query: p.Credentials.Mask(req.Query), Request: p.maskedPart(req.Header, req.Body, req.Partial)}
	if response != nil {
		body := response.start
		cut := int64(len(body)) < response.size
		if codings := codingsOf(response.header); codings != nil && len(body) > 0 {
			body, cut = decompressStart(body, codings)
		}
		full.Response = new(p.maskedPart(response.header, body, cut))
	}
	// A stored secret has no shape by which it could be masked, so such bodies are left out.
	readsSecret := slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect == protocols.Secret })
	if readsSecret || strings.Contains(req.Path, "/secrets") {
		for _, part := range []*trace.Part{&full.Request, full.Response} {
			if part != nil && len(part.Text)+len(part.Data) > 0 {
				*part = trace.Part{Header: part.Header, Cut: true}
			}
		}
	}
	return full
}

func decompressStart(compressed []byte, codings []string) (plain []byte, cut bool) {
	r, err := decompress(bytes.NewReader(compressed), codings)
	if err != nil {
		return nil, true
	}
	defer r.Close()
	plain, err = io.ReadAll(io.LimitReader(r, maxMasked))
	return plain, err != nil || len(plain) == maxMasked
}

// maskedPart returns a header and the start of a body, with their secrets masked. cut says that body is not all of it.
func (p *Policy) maskedPart(h http.Header, body []byte, cut bool) trace.Part {
	part := trace.Part{Header: map[string][]string{}}
	headerBytes := 0
	for name, values := range h {
		for _, value := range values {
			headerBytes += len(name) + len(value)
			if headerBytes < maxHeaderBytes {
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
	masked := p.Credentials.Mask(start)
	part.Cut = cut || len(masked) > maxFullBody
	mediaType := strings.ToLower(h.Get("Content-Type"))
	switch {
	case utf8.ValidString(masked) && !strings.Contains(mediaType, "protobuf") && !strings.Contains(mediaType, "cbor") && !isGRPC(h):
		part.Text = text.Truncate(masked, maxFullBody)
	case masked == start && !part.Cut && p.keepsBinary(mediaType):
		part.Data = []byte(masked)
	default: // such as an archive, in which a secret would not be found
		part.Cut = len(body) > 0 || cut
	}
	return part
}

func (p *Policy) keepsBinary(mediaType string) bool {
	return slices.ContainsFunc(p.Decoders.Evidence, func(wanted protocols.Evidence) bool {
		return slices.ContainsFunc(wanted.BinaryTypes, func(part string) bool { return strings.Contains(mediaType, part) })
	})
}
