package audit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"verbot/containerreg/registryauth"
	"verbot/internal/host/wire"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/workspace"
	"verbot/protocols"
	"verbot/proxy"
	"verbot/swap"
)

const maxAnswer = 32 << 20

// A client is the only guest of a proxy that has one credential, and the policy's hosts, routes and CAs.
type client struct {
	credential swap.Credential
	vault      *swap.Vault
	secrets    *swap.Set
	reach      *proxy.Policy
	config     proxy.Config
	proxy      *proxy.Proxy
	http       *http.Client
	unread     atomic.Pointer[swap.SourceError]
}

// newClient reads no secret.
func newClient(p *policy.Policy, credential swap.Credential, approved bool) (c *client, err error) {
	c = &client{credential: credential}
	c.vault = swap.NewVault(nil, func(err *swap.SourceError) { c.unread.Store(err) })
	c.secrets = c.vault.Load(nil)
	c.reach, err = workspace.OwnPolicy(p, c.vault)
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

// start reads the credential. It returns swap.ErrAbsent for an optional one that is not set.
func (c *client) start() error { return c.startFrom(c.credential.Source) }

// startFrom is start with a source that stands in for the credential's own.
func (c *client) startFrom(source swap.Source) error {
	credential := c.credential
	credential.Source = source
	c.secrets = c.vault.Load([]swap.Credential{credential})
	if err := c.unread.Load(); err != nil {
		return errors.New(err.Error()) // not its cause: what a command prints may be secret
	} else if c.placeholder() == "" {
		return swap.ErrAbsent
	}
	ca, err := x509.ParseCertificate(c.config.CA.Certificate())
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	c.reach.Credentials = c.secrets
	c.proxy = proxy.New(c.config, c.reach)
	c.http = &http.Client{
		Transport:     &http.Transport{DialContext: c.dial, TLSClientConfig: &tls.Config{RootCAs: roots}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       30 * time.Second,
	}
	return nil
}

func (c *client) close() {
	if c.proxy != nil {
		c.http.CloseIdleConnections()
		c.proxy.Close()
	}
}

func (c *client) placeholder() string {
	token, _ := c.secrets.Placeholder(c.credential.Name)
	return token
}

func (c *client) dial(_ context.Context, _, address string) (net.Conn, error) {
	to, err := protocols.ParseEndpoint(address, 0)
	if err != nil {
		return nil, err
	} else if !c.secrets.HasCredentialFor(to) {
		return nil, fmt.Errorf("%s is not among the hosts of credential %s", to, c.credential.Name)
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

// A site is where a service is reached.
type site struct {
	scheme string
	to     protocols.Endpoint
}

func (at site) url(path string) string {
	return at.scheme + "://" + strings.TrimSuffix(at.to.String(), map[string]string{"https": ":443", "http": ":80"}[at.scheme]) + path
}

// A statusError is a server's answer that is no success.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

// statusOf returns the status with which a server has declined, or 0.
func statusOf(err error) int {
	if declined, is := errors.AsType[*statusError](err); is {
		return declined.status
	}
	return 0
}

var errNotUnderstood = errors.New("its answer is not in the form that verbot expects")

// login returns the header in which a guest would send the placeholder.
func (c *client) login() http.Header { return c.loginWith(c.placeholder()) }

func (c *client) loginWith(placeholder string) http.Header {
	switch {
	case c.credential.Attach, c.credential.InURL(), c.credential.Kind == registryauth.Kind:
		return http.Header{}
	case cmp.Or(c.credential.Header, "Authorization") != "Authorization":
		return http.Header{c.credential.Header: {placeholder}}
	}
	return http.Header{"Authorization": {"Bearer " + placeholder}}
}

// get reads JSON with the credential.
func get[T any](ctx context.Context, c *client, address string) (T, error) {
	value, _, err := fetch[T](ctx, c, address, c.login(), nil)
	return value, err
}

func fetch[T any](ctx context.Context, c *client, address string, h http.Header, review []byte) (value T, _ http.Header, err error) {
	body, h, err := c.send(ctx, address, h, review)
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = fmt.Errorf("%s: %w", address, errNotUnderstood)
	}
	return value, h, err
}

// send makes a GET, or the POST of a review or a ping. The header and the body also come with a *statusError.
func (c *client) send(ctx context.Context, address string, h http.Header, review []byte) ([]byte, http.Header, error) {
	method := http.MethodGet
	if review != nil {
		method = http.MethodPost
		h.Set("Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(review))
	if err != nil {
		return nil, nil, err
	}
	req.Header = h
	h.Set("User-Agent", "verbot-audit")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	switch ours, isOurs := strings.CutPrefix(string(body[:min(len(body), maxText)]), "verbot: "); {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", address, err)
	case len(body) > maxAnswer:
		return nil, nil, fmt.Errorf("%s: the answer is over the limit of %d MiB", address, maxAnswer>>20)
	case resp.StatusCode < http.StatusMultipleChoices:
		return body, resp.Header, nil
	case isOurs:
		reason, _, _ := strings.Cut(ours, "\n")
		return nil, nil, errors.New(reason)
	case resp.Header["Verbot-Rule"] != nil:
		return nil, nil, fmt.Errorf("%s is refused by %s", address, resp.Header.Get("Verbot-Rule"))
	}
	said := fmt.Sprintf("%s answers %d %s", address, resp.StatusCode, http.StatusText(resp.StatusCode))
	if resp.StatusCode < http.StatusBadRequest {
		said += ", and no redirect is followed"
	}
	return body, resp.Header, &statusError{resp.StatusCode, said}
}

// escape makes a name, whose slashes stay, a part of a path.
func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }
