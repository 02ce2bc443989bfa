package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"verbot/protocols"
	"verbot/swap"
)

// maxFiltered is the limit on a response that a filter changes. The lists of npm's busiest packages pass 50 MiB.
const maxFiltered = 128 << 20

// A responseFilter shows a response to the decoders, and lets them change its body.
type responseFilter struct {
	*scope
	req      *guestRequest
	auth     *authorizer
	recorder *recorder
	opened   readerStack // the decompressors of a streamed body, which are closed with the request
}

// apply gives a response to the decoder's filter, decompressed and scrubbed. What that returns is scrubbed again as it is relayed.
func (f *responseFilter) apply(resp *http.Response) error {
	if observer, ok := f.auth.judgement.Decoder.(protocols.ResponseObserver); ok {
		observer.ObserveResponse(&f.req.Request, resp.StatusCode, resp.Header)
	}
	if f.auth.filter == nil || resp.StatusCode != http.StatusOK {
		return nil
	}
	if f.auth.filter.Stream != nil {
		if change := f.auth.filter.Stream(resp.Header); change != nil {
			f.changeStream(resp, change)
			return nil
		}
	}
	if change := f.auth.filter.Response(resp.Header); change != nil {
		return f.changeWhole(resp, change)
	}
	return nil
}

// collectDelegations remembers the requests that a server has signed for the guest, so that they are not taken for a third party's.
func (f *responseFilter) collectDelegations(resp *http.Response) error {
	delegator, ok := f.auth.judgement.Decoder.(protocols.Delegator)
	if !ok || resp.StatusCode != http.StatusOK || !f.policy.Credentials.AcceptsDelegations() {
		return nil
	}
	find := delegator.Delegations(&f.req.Request)
	if find == nil {
		return nil
	}
	return f.changeWhole(resp, func(body []byte) ([]byte, error) {
		f.policy.Credentials.Delegate(find(body))
		return body, nil
	})
}

func (f *responseFilter) changeWhole(resp *http.Response, change func([]byte) ([]byte, error)) error {
	plain, err := f.decompress(resp.Body, codingsOf(resp.Header))
	if err != nil {
		return err
	}
	body, _, err := f.readResponse(plain, maxFiltered+1) // its slot is released with the request
	plain.Close()
	if err != nil {
		return err
	}
	if len(body) > maxFiltered {
		return refuse(byLimit, fmt.Sprintf("the response has to be read, and is larger than the limit of %d MiB", maxFiltered>>20))
	}
	if scrubber := f.auth.newScrubber(); scrubber != nil {
		body = scrubber.Feed(body, true)
		f.recorder.addScrubbed(scrubber)
	}
	body, err = change(body)
	if err != nil {
		return asRefusal(err)
	}
	delete(resp.Header, "Content-Encoding")
	resp.Body = io.NopCloser(bytes.NewReader(body))
	setLength(resp, int64(len(body)))
	return nil
}

func (f *responseFilter) changeStream(resp *http.Response, change func(io.Reader) io.Reader) {
	var body io.Reader = &lazyDecompressor{decompress: f.decompress, src: resp.Body, codings: codingsOf(resp.Header), owner: &f.opened}
	if scrubber := f.auth.newScrubber(); scrubber != nil {
		body = &scrubbedReader{src: body, scrubber: scrubber, onScrub: f.recorder.addScrubbed}
	}
	delete(resp.Header, "Content-Encoding")
	resp.Body = io.NopCloser(change(body))
	setLength(resp, -1)
}

// A scrubbedReader holds back the word that a read ends in until more follows, but never the end of a line.
type scrubbedReader struct {
	src      io.Reader
	scrubber *swap.Scrubber
	onScrub  func(*swap.Scrubber)
	ready    bytes.Buffer
	err      error
}

func (r *scrubbedReader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		var n int
		n, r.err = r.src.Read(p)
		endsLine := n > 0 && (p[n-1] == '\n' || p[n-1] == '\r')
		r.ready.Write(r.scrubber.Feed(p[:n], endsLine || errors.Is(r.err, io.EOF)))
		r.onScrub(r.scrubber)
	}
	return r.ready.Read(p)
}
