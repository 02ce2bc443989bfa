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

// applyFilter gives a response to the decoder's filter, unpacked and scrubbed. What that returns is scrubbed again as it is relayed.
func (x *exchange) applyFilter(resp *http.Response) error {
	if observer, ok := x.judgement.Decoder.(protocols.ResponseObserver); ok {
		observer.ObserveResponse(&x.req, resp.StatusCode, resp.Header)
	}
	if x.filter == nil || resp.StatusCode != http.StatusOK {
		return nil
	}
	if x.filter.Stream != nil {
		if change := x.filter.Stream(resp.Header); change != nil {
			x.filterStream(resp, change)
			return nil
		}
	}
	if change := x.filter.Response(resp.Header); change != nil {
		return x.filterWhole(resp, change)
	}
	return nil
}

func (x *exchange) filterWhole(resp *http.Response, change func([]byte) ([]byte, error)) error {
	plain, err := x.unpack(resp.Body, codingsOf(resp.Header))
	if err != nil {
		return err
	}
	body, _, err := x.readAnswer(plain, maxFiltered+1) // its turn ends with the request
	plain.Close()
	if err != nil {
		return err
	} else if len(body) > maxFiltered {
		return refuse(byLimit, fmt.Sprintf("the answer has to be read, and is larger than the limit of %d MiB", maxFiltered>>20))
	}
	if scrubber := x.scrubber(); scrubber != nil {
		body = scrubber.Feed(body, true)
		x.noteScrubbed(scrubber)
	}
	body, err = change(body)
	if err != nil {
		return objected(err)
	}
	delete(resp.Header, "Content-Encoding")
	resp.Body = io.NopCloser(bytes.NewReader(body))
	setLength(resp, int64(len(body)))
	return nil
}

func (x *exchange) filterStream(resp *http.Response, change func(io.Reader) io.Reader) {
	var body io.Reader = &unpacker{unpack: x.unpack, src: resp.Body, codings: codingsOf(resp.Header), owner: &x.body.opened}
	if scrubber := x.scrubber(); scrubber != nil {
		body = &scrubbedReader{src: body, scrubber: scrubber, note: x.noteScrubbed}
	}
	delete(resp.Header, "Content-Encoding")
	resp.Body = io.NopCloser(change(body))
	setLength(resp, -1)
}

// A scrubbedReader holds back the word that a read ends in until more follows, but never the end of a line.
type scrubbedReader struct {
	src      io.Reader
	scrubber *swap.Scrubber
	note     func(*swap.Scrubber)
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
		r.ready.Write(r.scrubber.Feed(p[:n], errors.Is(r.err, io.EOF) || n > 0 && (p[n-1] == '\n' || p[n-1] == '\r')))
		r.note(r.scrubber)
	}
	return r.ready.Read(p)
}
