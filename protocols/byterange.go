package protocols

import (
	"net/http"
	"strings"
)

// HasByteRange reports whether a response holds only some bytes of its resource. A page of rows may have the status 206 too.
func HasByteRange(resp *http.Response) bool {
	inBytes := strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Range")), "bytes")
	return resp.StatusCode == http.StatusPartialContent && (inBytes || MediaType(resp.Header) == "multipart/byteranges")
}
