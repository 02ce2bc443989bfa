package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"verbot/protocols"
	"verbot/swap"
)

// describeUpstreamError says what went wrong upstream, in words that are safe to show to the guest. The error itself
// may hold the host's addresses, or bytes that the server sent.
func describeUpstreamError(err error, to protocols.Endpoint) string {
	if source, ok := errors.AsType[*swap.SourceError](err); ok {
		return source.Error()
	}
	return fmt.Sprintf("the request to %s was allowed, but %s", to, causeForGuest(err))
}

func causeForGuest(err error) string {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	legacy, isLegacy := errors.AsType[*legacyTLSError](err)
	switch {
	case isLegacy:
		return legacy.Error()
	case errors.Is(err, errNoCommonCipher):
		return errNoCommonCipher.Error()
	case errors.Is(err, swap.ErrBrowserChallenge):
		return swap.ErrBrowserChallenge.Error()
	case errors.Is(err, errParent):
		return errParent.Error()
	case errors.Is(err, errUnreadable):
		return errUnreadable.Error()
	case errors.Is(err, errSpool) && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)):
		return errSpool.Error() + ", since the disk is full; free some space there, or start verbot with another TMPDIR"
	case errors.Is(err, errSpool):
		return errSpool.Error()
	case errors.Is(err, errNoDisk):
		return errNoDisk.Error()
	case errors.Is(err, errMaybeDone):
		return errMaybeDone.Error()
	case errors.Is(err, swap.ErrUnreplaced):
		return swap.ErrUnreplaced.Error()
	case errors.Is(err, protocols.ErrNoTLS):
		return protocols.ErrNoTLS.Error()
	case unverified:
		return "its certificate could not be verified; a private CA needs set upstream-ca FILE in the policy"
	case unresolved:
		return "its name could not be resolved"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused"
	case errors.Is(err, errHandshake) && errors.Is(err, context.DeadlineExceeded):
		return "the TLS handshake with the server timed out"
	case errors.Is(err, errHandshake):
		return errHandshake.Error()
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "the connection timed out"
	case errors.Is(err, syscall.ETIMEDOUT),
		strings.Contains(err.Error(), "http2: client connection lost"): // net/http exports no such error
		return "the connection was lost: the server no longer responds, as after a sleep or a change of network"
	case errors.Is(err, syscall.ENETUNREACH), errors.Is(err, syscall.EHOSTUNREACH):
		return "the host has no route to it"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "the server reset the connection"
	case strings.HasPrefix(err.Error(), "stream error: "):
		return "the server reset the stream"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection before its response was complete"
	}
	return "the connection failed"
}
