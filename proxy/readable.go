package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// askForReadable keeps a request from inviting a response that could not be scrubbed.
func askForReadable(h http.Header) {
	offers := listItems(h["Accept-Encoding"])
	readable := slices.DeleteFunc(slices.Clone(offers), func(offer string) bool {
		name, _, _ := strings.Cut(offer, ";")
		name = strings.TrimSpace(name)
		// A range of a compressed stream cannot be decompressed.
		return name != "identity" && (decompressors[name] == nil || h["Range"] != nil)
	})
	if len(readable) < len(offers) {
		h.Set("Accept-Encoding", cmp.Or(strings.Join(readable, ", "), "identity"))
	}
	if h["Grpc-Accept-Encoding"] != nil {
		h.Set("Grpc-Accept-Encoding", "identity")
	}
	delete(h, "Sec-Websocket-Extensions")
}

var errUnreadable = errors.New("the response is compressed in a way that cannot be checked for secrets")

// makeReadable gives a response a body that the scrubber can see into. A compressed one stays as it is
// if it can be shown to hold no secret, since a client may be after those very bytes; else it is decompressed.
func (r *responseRelay) makeReadable(resp *http.Response) (io.Closer, error) {
	opened := &readerStack{Reader: resp.Body}
	resp.Body = opened
	coding := resp.Header.Get("Grpc-Encoding")
	if isGRPC(resp.Header) && coding != "" && coding != "identity" {
		opened.Reader = &grpcDecompressor{scope: r.scope, src: opened.Reader, coding: coding}
		setLength(resp, -1)
	}
	codings := codingsOf(resp.Header)
	// Only a host that is sent a secret is suspected for what cannot be read.
	suspect := r.auth.plan != nil && !r.auth.plan.IsStoredObject(resp)
	unknown := slices.ContainsFunc(codings, func(c string) bool { return decompressors[c] == nil })
	switch {
	case unknown && suspect:
		return nil, errUnreadable
	case unknown || codings == nil:
		return opened, nil
	}
	if r.mayStayCompressed(resp, codings) {
		copied, err := spool(r.proxy.spoolDisk, opened, resp.ContentLength)
		if errors.Is(err, errOversize) {
			err = fmt.Errorf("%w: %w", errUnreadable, err)
		}
		if err != nil {
			return nil, errors.Join(err, opened.Close())
		}
		opened.Reader = copied
		found, err := r.holdsSecret(io.NewSectionReader(copied, 0, copied.Size()), codings)
		switch {
		case found: // it is decompressed after all
		case err != nil && suspect:
			return nil, errors.Join(errUnreadable, opened.Close())
		default:
			return opened, nil
		}
	}
	opened.Reader = &lazyDecompressor{decompress: r.decompress, src: opened.Reader, codings: codings, owner: opened}
	for _, name := range []string{"Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
		delete(resp.Header, name)
	}
	setLength(resp, -1)
	return opened, nil
}

// mayStayCompressed reports whether a compressed response is worth reading whole before any of it is passed on:
// it is short, or a range, or a file that the client has not asked to have compressed.
func (r *responseRelay) mayStayCompressed(resp *http.Response, codings []string) bool {
	sized := resp.ContentLength >= 0
	if sized && resp.ContentLength <= maxHead || resp.StatusCode == http.StatusPartialContent {
		return true
	}
	kind := resp.Header.Get("Content-Type")
	isFile := sized || strings.HasPrefix(kind, "application/") && !strings.Contains(kind, "json") && !strings.Contains(kind, "event")
	invited := strings.Contains(strings.ToLower(r.req.Header.Get("Accept-Encoding")), codings[0])
	return isFile && !invited
}

const maxRatio = 1032 // the best that deflate can do

// holdsSecret also says yes for a bomb, which is then decompressed no faster than the guest reads it.
func (r *responseRelay) holdsSecret(compressed *io.SectionReader, codings []string) (bool, error) {
	plain, err := r.decompress(compressed, codings)
	if errors.Is(err, io.EOF) {
		return false, nil // an empty body
	}
	if err != nil {
		return false, err
	}
	defer plain.Close()
	probe := r.auth.newScrubber()
	bounded := &io.LimitedReader{R: plain, N: maxBody + maxRatio*compressed.Size()}
	err = eachPiece(bounded, func(piece []byte, _ bool) error {
		probe.Feed(piece, false)
		return r.ctx.Err()
	})
	probe.Feed(nil, true)
	return probe.Replaced() != nil || bounded.N == 0, err
}
