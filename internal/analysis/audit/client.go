package audit

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"verbot/internal/host/wire"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/workspace"
	"verbot/protocols"
	"verbot/protocols/survey"
	"verbot/proxy"
	"verbot/swap"
)

// A client is the only guest of a proxy that has one credential, and the policy's hosts, routes and CAs.
type client struct {
	*survey.Survey
	vault       *swap.Vault
	proxyPolicy *proxy.Policy
	config      proxy.Config
	proxy       *proxy.Proxy
	sourceError atomic.Pointer[swap.SourceError]
}

// newClient reads no secret.
func newClient(p *policy.Policy, credential swap.Credential, approved bool) (c *client, err error) {
	c = &client{Survey: &survey.Survey{Credential: &credential}}
	c.Dial = c.dial
	c.vault = swap.NewVault(nil, func(err *swap.SourceError) { c.sourceError.Store(err) })
	c.Secrets = c.vault.Load(nil)
	c.proxyPolicy, err = workspace.OwnPolicy(p, c.vault)
	if err != nil {
		return nil, err
	}
	c.config = proxy.Config{Trace: func(*trace.Record) error { return nil }, Tripped: func(*swap.Trip) {}, Warn: func(string) {}}
	c.config.Ask = func(context.Context, *proxy.Question) proxy.Answer {
		if approved {
			return proxy.Answer{Result: trace.Approved}
		}
		return proxy.Answer{Reason: "you give that by running verbot audit " + credential.Name}
	}
	c.config.CA, err = proxy.NewCA("audit")
	return c, err
}

// start reads the credential from a source, and starts the proxy. It returns swap.ErrAbsent for an optional one that is not set.
func (c *client) start(source swap.Source) error {
	credential := *c.Credential
	credential.Source = source
	c.Secrets = c.vault.Load([]swap.Credential{credential})
	if err := c.sourceError.Load(); err != nil {
		return errors.New(err.Error()) // not its cause: what a command prints may be secret
	} else if c.Placeholder() == "" {
		return swap.ErrAbsent
	}
	ca, err := x509.ParseCertificate(c.config.CA.Certificate())
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	c.proxyPolicy.Credentials = c.Secrets
	c.proxy = proxy.New(c.config, c.proxyPolicy)
	c.HTTP = &http.Client{
		Transport:     &http.Transport{DialContext: c.dial, TLSClientConfig: &tls.Config{RootCAs: roots}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       30 * time.Second,
	}
	return nil
}

func (c *client) close() {
	if c.proxy != nil {
		c.HTTP.CloseIdleConnections()
		c.proxy.Close()
	}
}

func (c *client) dial(_ context.Context, _, address string) (net.Conn, error) {
	to, err := protocols.ParseEndpoint(address, 0)
	if err != nil {
		return nil, err
	} else if !c.Secrets.HasCredentialFor(to) {
		return nil, fmt.Errorf("%s is not among the hosts of credential %s", to, c.Credential.Name)
	}
	near, file, err := wire.SocketPair() // net.Pipe has no buffer, so two sides that both write would wait for ever
	if err != nil {
		return nil, err
	}
	far, err := wire.Socket(file)
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	go c.proxy.ServeFlow(far, to)
	return near, nil
}
