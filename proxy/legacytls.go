package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"verbot/protocols"
)

// allowLegacyTLS adds the versions and cipher suites that crypto/tls has but leaves off, bar RC4, which is broken outright.
// The better ones are still preferred, and the certificate is verified as ever.
func allowLegacyTLS(config *tls.Config) {
	config.MinVersion = tls.VersionTLS10
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		if !strings.Contains(suite.Name, "RC4") {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
}

// A legacyTLSError says that a server takes only an outdated kind of TLS. Its text is safe to show to the guest.
type legacyTLSError struct {
	to             protocols.Endpoint
	version, suite uint16
}

func (e *legacyTLSError) Error() string {
	return fmt.Sprintf("the server offers only outdated TLS versions or ciphers (it chose %s with %s); to accept them from this host, "+
		"ask the user to add this line to the policy: set legacy-tls %s", tls.VersionName(e.version), tls.CipherSuiteName(e.suite), e.to)
}

var errNoCommonCipher = errors.New("the server turned down the TLS handshake: it wants a client certificate, " +
	"or ciphers that verbot lacks (DHE, RC4, CBC with SHA-384); an allow tcp rule for it leaves the handshake to the client")

// mayLackCiphers reports whether a handshake has failed as it does when the two sides share no version or cipher suite.
// Some servers send an alert then, and some just hang up.
func mayLackCiphers(err error) bool {
	return isHandshakeAlert(err) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) ||
		strings.Contains(err.Error(), "server selected unsupported protocol version") // crypto/tls exports no such error
}

func isHandshakeAlert(err error) bool {
	remote, ok := errors.AsType[*net.OpError](err)
	if !ok || remote.Op != "remote error" {
		return false
	}
	return slices.ContainsFunc([]tls.AlertError{40, 70, 71}, func(alert tls.AlertError) bool { // RFC 8446, section 6
		return remote.Err.Error() == alert.Error()
	})
}

// explainHandshake connects again to learn whether outdated ciphers would have done, and returns the better error.
// It breaks that handshake off at the server's certificate, so nothing is ever sent under them.
func explainHandshake(
	ctx context.Context, failure error, to protocols.Endpoint, tried *tls.Config, connect func() (net.Conn, error),
) error {
	conn, err := connect()
	if err != nil {
		return failure
	}
	defer conn.Close()
	config := &tls.Config{ServerName: tried.ServerName, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		return &legacyTLSError{to, state.Version, state.CipherSuite}
	}}
	allowLegacyTLS(config)
	chosen, ok := errors.AsType[*legacyTLSError](tls.Client(conn, config).HandshakeContext(ctx))
	switch {
	case ok && chosen.isOutdated() && tried.CipherSuites == nil:
		return fmt.Errorf("%w: %w", failure, chosen)
	case isHandshakeAlert(failure):
		return fmt.Errorf("%w: %w", failure, errNoCommonCipher)
	}
	return failure
}

func (e *legacyTLSError) isOutdated() bool {
	isSecure := slices.ContainsFunc(tls.CipherSuites(), func(suite *tls.CipherSuite) bool { return suite.ID == e.suite })
	return e.version < tls.VersionTLS12 || !isSecure
}
