package proxy

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
)

var errMaybeDone = errors.New("the connection ended before the server answered; it may have acted on the request, which was not sent again")

// A resendGuard keeps a write from being sent twice. When a kept HTTP/1 connection fails, net/http sends again
// any GET, though it be an AWS action, and any request with an Idempotency-Key, though the server ignore that.
// In HTTP/2 it does so only if the server has turned the stream down.
type resendGuard struct {
	isWrite     bool
	http1, sent atomic.Bool
}

type resendGuardKey struct{}

func (d *resendGuard) gotConn(conn net.Conn, w httpVersions) {
	secure, ok := conn.(*tls.Conn)
	d.http1.Store(d.isWrite && w != plainHTTP2 && (!ok || secure.ConnectionState().NegotiatedProtocol != "h2"))
}

func (d *resendGuard) wroteHeaders() { d.sent.Store(d.http1.Load()) }

// vetoResend is a transport's Proxy, the one hook that runs before each try and can stop it.
func vetoResend(r *http.Request) (*url.URL, error) {
	if d, ok := r.Context().Value(resendGuardKey{}).(*resendGuard); ok && d.sent.Load() {
		return nil, errMaybeDone
	}
	return nil, nil
}
