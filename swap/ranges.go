package swap

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"verbot/protocols"
)

// A byteRange is the range that a guest has asked a credential's host for. The server is asked for a margin on each
// side of it too, so that the scrubber sees all of any secret that the range touches. Else a guest could fetch a
// stored secret a few bytes at a time.
type byteRange struct {
	// first and last are inclusive. last is -1 for all the rest. If first is -1, last is the length of a suffix.
	first, last int64
	margin      int64
}

// azureRange is the header that Azure Storage's clients send. The service prefers it to Range.
const azureRange = "X-Ms-Range"

// rangeSpec takes no number so large that a margin could overflow it.
var rangeSpec = protocols.LazyRegexp(`^(?i:bytes)=\s*(\d{0,18})-(\d{0,18})\s*$`)

func parseRange(values []string) (r byteRange, ok bool) {
	match := rangeSpec().FindStringSubmatch(strings.Join(values, ","))
	if match == nil || match[1]+match[2] == "" {
		return r, false
	}
	r = byteRange{first: -1, last: -1}
	if match[1] != "" {
		r.first, _ = strconv.ParseInt(match[1], 10, 64)
	}
	if match[2] != "" {
		r.last, _ = strconv.ParseInt(match[2], 10, 64)
	}
	return r, r.last < 0 || r.first <= r.last
}

// widenRange changes the Range of a download. Several ranges of bytes, or one that cannot be read, are dropped, as a server may
// ignore any. A Range that selects a page of rows, or the bytes that a PUT writes, stays as it is.
func (p *Plan) widenRange(out *http.Request) {
	p.byteRange, p.keptRange = nil, false
	name := "Range"
	if out.Header[azureRange] != nil {
		name = azureRange
	}
	if out.Header[name] == nil || out.Method == http.MethodHead || p.own == nil || p.hasForeignSignedRange(out) {
		return
	}
	inBytes := strings.Contains(strings.ToLower(strings.Join(out.Header[name], ",")), "bytes")
	if !inBytes || out.Method != http.MethodGet && out.Method != http.MethodPost {
		p.keptRange = true
		return
	}
	if name == azureRange {
		delete(out.Header, "Range")
	}
	// The checksum would be that of the wider range, and Azure refuses to make one of over 4 MiB.
	delete(out.Header, azureRange+"-Get-Content-Md5")
	delete(out.Header, azureRange+"-Get-Content-Crc64")
	r, ok := parseRange(out.Header[name])
	if !ok {
		delete(out.Header, name)
		return
	}
	r.margin = int64(p.set.vault.secretFinder().longest)
	if r.margin == 0 {
		return
	}
	switch {
	case r.first < 0:
		out.Header.Set(name, fmt.Sprintf("bytes=-%d", r.last+r.margin))
	case r.last < 0:
		out.Header.Set(name, fmt.Sprintf("bytes=%d-", max(r.first-r.margin, 0)))
	default:
		out.Header.Set(name, fmt.Sprintf("bytes=%d-%d", max(r.first-r.margin, 0), r.last+r.margin))
	}
	p.byteRange = &r
}

// hasForeignSignedRange reports whether a third party's presigned URL is for one range, and no credential is used.
func (p *Plan) hasForeignSignedRange(out *http.Request) bool {
	return p.credentials() == nil && strings.Contains(out.URL.Query().Get("X-Amz-SignedHeaders"), "range")
}

var (
	contentRange = protocols.LazyRegexp(`^bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)
	errRange     = errors.New("the server sent another range than it was asked for")
	errKeptRange = errors.New("the server sent a range that could split a secret; ask with GET and Range: bytes=FIRST-LAST")
)

// narrowRange scrubs the response to a widened range, and cuts it down to what the guest has asked for.
func (p *Plan) narrowRange(resp *http.Response) error {
	match := contentRange().FindStringSubmatch(resp.Header.Get("Content-Range"))
	if match == nil {
		return errRange
	}
	gotFirst, _ := strconv.ParseInt(match[1], 10, 64)
	gotLast, _ := strconv.ParseInt(match[2], 10, 64)
	size, err := strconv.ParseInt(match[3], 10, 64)
	if err != nil {
		size = gotLast + 1
	}
	first, last := p.byteRange.within(size)
	if first >= size {
		resp.StatusCode, resp.Header = http.StatusRequestedRangeNotSatisfiable, http.Header{"Content-Range": {"bytes */" + match[3]}}
		resp.Body, resp.ContentLength = protocols.ReadCloser{Reader: http.NoBody, Closer: resp.Body}, 0
		return nil
	}
	if gotLast < size-1 { // a server may send less than it is asked for, and what it ends in may be the start of a secret
		last = min(last, gotLast-p.byteRange.margin)
	}
	if gotFirst > max(first-p.byteRange.margin, 0) || last < first {
		return errRange
	}
	scrubber := p.Scrubber()
	scrubber.KeepLength()
	body := &rangeReader{src: resp.Body, scrubber: scrubber, skip: first - gotFirst, left: last - first + 1}
	resp.Body, resp.ContentLength = protocols.ReadCloser{Reader: body, Closer: resp.Body}, body.left
	resp.Header.Set("Content-Length", strconv.FormatInt(body.left, 10))
	resp.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, match[3]))
	for name := range resp.Header {
		isChecksum := name == "Content-Md5" || name == "Content-Digest" || strings.HasPrefix(name, "X-Amz-Checksum-")
		if isChecksum && (first != gotFirst || last != gotLast) {
			delete(resp.Header, name)
		}
	}
	return nil
}

// within returns the range's first and last byte in a file of a size.
func (r *byteRange) within(size int64) (first, last int64) {
	switch {
	case r.first < 0:
		return max(size-r.last, 0), size - 1
	case r.last < 0:
		return r.first, size - 1
	}
	return r.first, min(r.last, size-1)
}

// A rangeReader scrubs a body, and returns a stretch of it.
type rangeReader struct {
	src        io.Reader
	scrubber   *Scrubber
	skip, left int64
	buf        [32 << 10]byte
	ready      []byte
	ended      bool
}

func (r *rangeReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 {
		if r.ended && r.left > 0 {
			return 0, io.ErrUnexpectedEOF
		}
		if r.ended {
			return 0, io.EOF
		}
		n, err := r.src.Read(r.buf[:])
		r.ended = errors.Is(err, io.EOF)
		if err != nil && !r.ended {
			return 0, err
		}
		scrubbed := r.scrubber.Feed(r.buf[:n], r.ended)
		skipped := min(r.skip, int64(len(scrubbed)))
		r.ready = scrubbed[skipped:min(skipped+r.left, int64(len(scrubbed)))]
		r.skip -= skipped
		r.left -= int64(len(r.ready))
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
