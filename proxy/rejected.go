package proxy

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"verbot/firewall/judge"
	"verbot/internal/trace"
)

// net/http rejects a request that it cannot read without calling a handler, and has no hook for that.
// So that such a request is traced too, its rejection is recognised in what the server writes.

// A rejectionWatcher follows what the HTTP server writes to one flow.
type rejectionWatcher struct {
	proxy *Proxy
	flow  *flow

	started, isHTTP2 bool
	// frame is the start of the current HTTP/2 frame, and rest is how many of its bytes are still to come.
	frame []byte
	rest  int
}

// handToServer passes on a flow that carries HTTP.
func (p *Proxy) handToServer(f *flow) {
	f.rejections = &rejectionWatcher{proxy: p, flow: f}
	p.listener.push(f)
}

// watch takes each write in order. It does nothing on a nil watcher.
func (w *rejectionWatcher) watch(p []byte) {
	if w == nil || len(p) == 0 {
		return
	}
	if !w.started {
		w.started, w.isHTTP2 = true, p[0] == 0 // the length of a SETTINGS frame
	}
	if w.isHTTP2 {
		w.watchFrames(p)
	} else {
		w.watchHTTP1(p)
	}
}

// rejection matches a whole response of net/http's own. One of a handler's has its fields in alphabetical order.
var rejection = sync.OnceValue(func() *regexp.Regexp {
	const unreadable = `Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n.*`
	const unknownExpect = `Connection: close\r\nDate: .*\r\n(Content-Length: 0\r\n)?\r\n`
	return regexp.MustCompile(`^HTTP/1\.[01] (?:(400|431|501|505) (.*)\r\n` + unreadable + `|(417) (.*)\r\n` + unknownExpect + `)$`)
})

func (w *rejectionWatcher) watchHTTP1(p []byte) {
	const statusAt, longest = len("HTTP/1.1 "), 256
	if len(p) <= statusAt || len(p) > longest || p[statusAt] != '4' && p[statusAt] != '5' {
		return
	}
	match := rejection().FindStringSubmatch(string(p))
	if match == nil {
		return
	}
	status, _ := strconv.Atoi(match[1] + match[3]) // one of them is a number
	if string(p) == bare431 {
		w.trace(status, headerPastReadLimit())
	} else {
		w.trace(status, refuse(byAmbiguity, "the request is not valid HTTP: "+match[2]+match[4]))
	}
}

func headerPastReadLimit() *judge.Refusal {
	return refuse(byLimit, fmt.Sprintf("the request's header has over %d KiB, and the limit is %d KiB",
		maxHeaderRead>>10, maxHeaderBytes>>10))
}

// HTTP/2's frames and error codes (RFC 9113, sections 4.1, 6 and 7).
const (
	frameHeaderSize = 9
	// maxWatchedFrame is the size of the largest frame that may be a rejection.
	maxWatchedFrame = 96

	frameData, frameReset, frameGoAway = 0x0, 0x3, 0x7
	codeNoError, codeProtocolError     = 0x0, 0x1
)

func (w *rejectionWatcher) watchFrames(p []byte) {
	for len(p) > 0 {
		if missing := frameHeaderSize - len(w.frame); missing > 0 {
			n := min(missing, len(p))
			w.frame, p = append(w.frame, p[:n]...), p[n:]
			if n < missing {
				return
			}
			w.rest = int(binary.BigEndian.Uint32(w.frame) >> 8)
		}
		n := min(w.rest, len(p))
		if len(w.frame)+w.rest <= maxWatchedFrame {
			w.frame = append(w.frame, p[:n]...)
		}
		w.rest, p = w.rest-n, p[n:]
		if w.rest == 0 {
			w.watchFrame()
			w.frame = w.frame[:0]
		}
	}
}

func (w *rejectionWatcher) watchFrame() {
	kind, payload := w.frame[3], w.frame[frameHeaderSize:]
	if len(payload) != int(binary.BigEndian.Uint32(w.frame)>>8) {
		return // it was too large to keep
	}
	switch {
	case kind == frameReset && binary.BigEndian.Uint32(payload) == codeProtocolError:
		w.trace(0, refuse(byAmbiguity, "the request is not valid HTTP/2"))
	case kind == frameGoAway && binary.BigEndian.Uint32(payload[4:]) != codeNoError:
		const reason = "the connection was closed, since a request's header has over %d KiB, or what it carries is not valid HTTP/2"
		w.trace(0, refuse(byAmbiguity, fmt.Sprintf(reason, maxHeaderRead>>10)))
	case kind != frameData:
	case strings.HasPrefix(string(payload), "<h1>HTTP Error 431</h1>"):
		w.trace(431, headerPastReadLimit())
	case strings.HasPrefix(string(payload), `request header "`) && strings.HasSuffix(string(payload), " in HTTP/2\n"):
		w.trace(400, refuse(byAmbiguity, "the request has a header field that HTTP/2 does not allow"))
	}
}

// trace records a rejection. All that is known of its request is where the connection led.
func (w *rejectionWatcher) trace(status int, why *judge.Refusal) {
	to := w.flow.to
	r := &trace.Record{Time: time.Now(), Kind: trace.Firewall, Host: to.Host, Port: to.Port, Status: status}
	w.proxy.trace.write(w.proxy.current.Load().Policy, r, why)
}
