package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/policy"
	"verbot/internal/testutil/testca"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

const (
	realToken = "REAL-token-0123456789"
	// withToken is a policy's line for a credential on api.example.test.
	withToken = "\ncredential api token hosts=api.example.test env=T from=file:token\n"
	apiURL    = "https://api.example.test"
)

// A lab is a proxy between a client and an origin, on a network that exists only in memory or on loopback.
// Whatever address the proxy dials, it reaches the origin.
type lab struct {
	t           testing.TB
	dir         string
	proxy       *Proxy
	vault       *swap.Vault
	client      *http.Client
	roots       *x509.CertPool
	origin      tls.Certificate
	placeholder string
	// pair makes a connection.
	pair func() (a, b net.Conn)
	// addresses are the resolver's answers. Any other name is 203.0.113.1.
	addresses map[string]string
	// raw serves the ports other than 80 and 443.
	raw func(net.Conn)

	mu      sync.Mutex
	network []string // look-ups and dials
	seen    []string // requests, as the origin saw them
	records []*trace.Record
	trips   []*swap.Trip
}

func newLab(t testing.TB, rules string, origin http.HandlerFunc) *lab {
	return startLab(t, rules, origin, func() (net.Conn, net.Conn) {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		defer l.Close()
		return must(net.Dial("tcp", l.Addr().String())), must(l.Accept())
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startLab(t testing.TB, rules string, origin http.HandlerFunc, pair func() (a, b net.Conn)) *lab {
	l := &lab{
		t: t, dir: t.TempDir(), pair: pair, origin: testca.New(), roots: x509.NewCertPool(),
		vault: swap.NewVault(nil, func(*swap.SourceError) {}),
	}
	l.write("token", realToken)
	ca := must(NewCA("test"))
	l.roots.AddCert(ca.cert)
	l.proxy = New(Config{CA: ca, Warn: func(string) {}, Trace: l.trace, Tripped: func(trip *swap.Trip) { note(l, &l.trips, trip) }},
		l.load(rules))

	server := &http.Server{Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			note(l, &l.seen, strings.TrimSpace(r.Method+" "+r.Host+r.RequestURI+" "+r.Header.Get("Authorization")))
			if origin != nil {
				origin(w, r)
			}
		})}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	incoming := newFlowListener()
	go server.Serve(incoming)
	l.proxy.network = network{isOwn: func(netip.Addr) bool { return false }, lookup: l.lookup,
		dial: func(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
			note(l, &l.network, "dial "+addr.String())
			ours, theirs := l.pair()
			switch addr.Port() {
			case 443:
				theirs = tls.Server(theirs, &tls.Config{GetConfigForClient: l.originTLS})
				fallthrough
			case 80:
				incoming.push(&flow{peekConn: peekConn{Conn: theirs}, release: func() {}})
			default:
				go l.raw(theirs)
			}
			return ours, nil
		}}
	transport := &http.Transport{
		DialContext: l.dial, TLSClientConfig: &tls.Config{RootCAs: l.roots}, ForceAttemptHTTP2: true, DisableCompression: true,
	}
	l.client = &http.Client{Transport: transport}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		l.proxy.Close()
		l.proxy.current.Load().retire()
		server.Close()
	})
	return l
}

// originTLS speaks only HTTP/1.1 for old.example.test.
func (l *lab) originTLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	config := &tls.Config{Certificates: []tls.Certificate{l.origin}, NextProtos: []string{"h2", "http/1.1"}}
	if hello.ServerName == "old.example.test" {
		config.NextProtos = nil
	}
	return config, nil
}

func (l *lab) lookup(_ context.Context, host string) (addrs []netip.Addr, err error) {
	note(l, &l.network, "lookup "+host)
	list, ok := l.addresses[host]
	if !ok {
		list = "203.0.113.1"
	}
	for _, addr := range strings.Fields(list) {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		return nil, &net.DNSError{Err: "no such host", Server: "192.0.2.53:53"}
	}
	return addrs, nil
}

func (l *lab) trace(r *trace.Record) error {
	if r.Kind != trace.Intent {
		note(l, &l.records, r)
	}
	return nil
}

func note[T any](l *lab, list *[]T, item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, item)
}

func snapshot[T any](l *lab, list *[]T) []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(*list)
}

func (l *lab) write(name, content string) {
	if err := os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o600); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) load(rules string) *Policy {
	l.write("p.rules", rules)
	p := must(policy.Loader{
		Protocols: builtin.Protocols, Path: filepath.Join(l.dir, "p.rules"), Dirs: home.Dirs{State: l.dir + "/state"},
	}.Load())
	set := l.vault.Load(p.Credentials)
	l.placeholder = l.vault.Placeholders()["api"]
	return &Policy{Judge: p.Judge(), Connectors: p.Protocols.Connectors(), Credentials: set,
		UpstreamCAs: []*x509.Certificate{l.origin.Leaf}, IsModel: p.IsModelHost,
		LegacyTLS: p.AllowsLegacyTLS}
}

// useHTTP1 keeps the client from HTTP/2.
func (l *lab) useHTTP1() { l.client.Transport.(*http.Transport).ForceAttemptHTTP2 = false }

// bothVersions runs a test with an HTTP/1.1 client and with an HTTP/2 one.
func bothVersions(t *testing.T, rules string, origin http.HandlerFunc, test func(*testing.T, *lab)) {
	for _, version := range []string{"HTTP1", "HTTP2"} {
		t.Run(version, func(t *testing.T) {
			l := newLab(t, rules, origin)
			if version == "HTTP1" {
				l.useHTTP1()
			}
			test(t, l)
		})
	}
}

// dial connects as the guest would.
func (l *lab) dial(_ context.Context, _, address string) (net.Conn, error) {
	guest, captured := l.pair()
	go l.proxy.ServeFlow(captured, must(protocols.ParseEndpoint(address, 0)))
	return guest, nil
}

func (l *lab) connect(address string) net.Conn {
	conn := must(l.dial(l.t.Context(), "tcp", address))
	l.t.Cleanup(func() { conn.Close() })
	return conn
}

// request makes a request. Headers are "Name: value", and PH in them stands for the placeholder.
func (l *lab) request(method, url string, body io.Reader, headers ...string) *http.Request {
	req := must(http.NewRequestWithContext(l.t.Context(), method, url, body))
	for _, h := range headers {
		name, value, _ := strings.Cut(placeholderMark.ReplaceAllLiteralString(h, l.placeholder), ": ")
		req.Header.Add(name, value)
	}
	return req
}

// placeholderMark is a whole word, since a random key in a header may hold the same letters.
var placeholderMark = regexp.MustCompile(`\bPH\b`)

// A result is a response that has been read.
type result struct {
	status          int
	statusLine      string
	header, trailer http.Header
	body            string
	err             error
}

func resultOf(resp *http.Response, err error) result {
	if err != nil {
		return result{err: err}
	}
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Status, resp.Header, resp.Trailer, string(body), errors.Join(err, resp.Body.Close())}
}

func (l *lab) do(method, url string, body io.Reader, headers ...string) result {
	return resultOf(l.client.Do(l.request(method, url, body, headers...)))
}

func (l *lab) wantSeen(want ...string) {
	l.t.Helper()
	if got := snapshot(l, &l.seen); !slices.Equal(got, want) {
		l.t.Errorf("the origin saw %q, want %q", got, want)
	}
}

// wantRefused also checks that nothing was looked up or dialled.
func (l *lab) wantRefused(r result, rule, says string) {
	l.t.Helper()
	if r.status != http.StatusForbidden || r.header.Get(ruleHeader) != rule || !strings.Contains(r.body, says) {
		l.t.Errorf("want a refusal by %s that says %q, got %+v", rule, says, r)
	}
	if used := snapshot(l, &l.network); used != nil {
		l.t.Errorf("the network was used: %q", used)
	}
}
