package proxy

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"verbot/protocols"
	"verbot/swap"
)

func TestAddressesAreCheckedAtDialTime(t *testing.T) {
	l := newLab(t, "deny 198.51.100.0/24\ndeny web 203.0.113.0/24 DELETE\nallow web artifacts.corp.example.test\n"+
		"allow web meta.example.test\nallow web *.example.test", nil)
	l.addresses = map[string]string{
		"artifacts.corp.example.test": "10.1.2.3", "wiki.corp.example.test": "10.1.2.3", "meta.example.test": "169.254.169.254",
		"banned.example.test": "198.51.100.9", "mixed.example.test": "127.0.0.1 203.0.113.5",
	}
	for _, c := range []struct{ method, host, refusal string }{
		{"GET", "artifacts.corp", ""},
		{"GET", "wiki.corp", "private or loopback address"},
		{"GET", "meta", "metadata address"},
		{"GET", "banned", "deny 198.51.100.0/24"},
		{"GET", "mixed", ""},
		{"DELETE", "mixed", "p.rules:2"}, // though a connection is at hand
	} {
		r := l.do(c.method, "https://"+c.host+".example.test", nil)
		if (r.status == 403) != (c.refusal != "") || !strings.Contains(r.body, c.refusal) || strings.Contains(r.body, "10.1.2.3") {
			t.Errorf("%+v: %+v", c, r)
		}
	}
	dials := slices.DeleteFunc(snapshot(l, &l.network), func(s string) bool { return !strings.HasPrefix(s, "dial") })
	if !slices.Equal(dials, []string{"dial 10.1.2.3:443", "dial 203.0.113.5:443"}) {
		t.Errorf("dialled %q", dials)
	}
}

func TestFaultsAre502(t *testing.T) {
	l := newLab(t, "allow web test\nroute wrong.test 127.0.0.1:443", nil)
	l.addresses = map[string]string{"gone.example.test": ""}
	for url, says := range map[string]string{
		"https://wrong.test": "certificate could not be verified", "https://gone.example.test": "could not be resolved",
	} {
		r := l.do("GET", url, nil)
		if r.status != 502 || !strings.Contains(r.body, says) || strings.Contains(r.body, "192.0.2.53") {
			t.Errorf("%s: %+v", url, r)
		}
	}
	l.wantSeen()
}

// greet speaks first, then sends back what it was sent once that has ended.
func greet(conn net.Conn) {
	defer conn.Close()
	io.WriteString(conn, "hello\n")
	heard, _ := io.ReadAll(conn)
	conn.Write(heard)
}

func TestBytesThatAreNotHTTP(t *testing.T) {
	for rules, passes := range map[string]bool{
		"allow tcp db.example.test":       true,
		"allow db.example.test":           true,
		"default allow":                   true,
		"default deny":                    false,
		"allow web db.example.test":       false,
		"allow db.example.test read-only": false,
		"default allow\ncredential api token hosts=db.example.test from=file:token attach": false,
	} {
		l := newLab(t, rules, nil)
		l.raw = greet
		conn := l.connect("db.example.test:5432")
		io.WriteString(conn, "GET key\r\n")
		closeWrite(conn)
		got, _ := io.ReadAll(conn)
		if (string(got) == "hello\nGET key\r\n") != passes || !passes && l.network != nil {
			t.Errorf("%s: got %q, by way of %q", rules, got, l.network)
		}
		l.proxy.Close()
		if len(l.records) != 1 || l.records[0].Kind != "firewall" || (l.records[0].Verdict == "allow") != passes {
			t.Errorf("%s: the trace is %+v", rules, l.records)
		}
	}
}

func TestAServerMaySpeakFirst(t *testing.T) {
	l := newLab(t, "allow db.example.test", nil)
	l.raw = greet
	if line, err := bufio.NewReader(l.connect("db.example.test:25")).ReadString('\n'); line != "hello\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestASlowClientIsStillInspected(t *testing.T) {
	l := newLab(t, "default allow"+withToken, nil)
	dialled := make(chan net.Conn)
	l.raw = func(conn net.Conn) { dialled <- conn }
	conn := l.connect("paste.example.test:8080")
	server := <-dialled
	r := exchangeRaw(conn, "GET /"+l.placeholder+" HTTP/1.1\nHost: paste.example.test:8080\n\n")
	if r.status != 403 {
		t.Errorf("%+v", r)
	}
	if got, _ := io.ReadAll(server); len(got) > 0 {
		t.Errorf("the server got %q", got)
	}
}

func TestTLSThatIsNotHTTP(t *testing.T) {
	l := newLab(t, "allow mq.example.test\nallow tcp pinned.example.test", nil)
	l.raw = func(conn net.Conn) { greet(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{l.origin}})) }
	origin := x509.NewCertPool()
	origin.AddCert(l.origin.Leaf)
	for _, config := range []*tls.Config{
		{ServerName: "pinned.example.test", RootCAs: origin},
		{ServerName: "mq.example.test", RootCAs: origin, NextProtos: []string{"mqtt"}},
		{ServerName: "mq.example.test", RootCAs: l.roots},
	} {
		conn := tls.Client(l.connect(config.ServerName+":8883"), config)
		conn.Write([]byte{0x10, 0})
		conn.CloseWrite()
		if got, err := io.ReadAll(conn); string(got) != "hello\n\x10\x00" {
			t.Errorf("%s %v: got %q, %v", config.ServerName, config.NextProtos, got, err)
		}
	}
}

func TestParentProxy(t *testing.T) {
	l := newLab(t, "default deny", nil)
	p := l.load("allow web example.test")
	p.Parent = func(protocols.Endpoint, bool) *Parent {
		return &Parent{
			Scheme: "http", At: protocols.Endpoint{Host: "parent.example.test", Port: 3128}, User: "u", Password: swap.NewSecret("pw"),
		}
	}
	l.proxy.SetPolicy(p)
	l.addresses = map[string]string{"api.example.test": "", "inner.example.test": "10.0.0.1"}
	l.raw = func(conn net.Conn) {
		defer conn.Close()
		r := must(http.ReadRequest(bufio.NewReader(conn)))
		note(l, &l.seen, fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization")))
		io.WriteString(conn, "HTTP/1.1 407 pw\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
	}
	r := l.do("GET", apiURL, nil)
	if r.status != 502 || !strings.Contains(r.body, "parent proxy") {
		t.Errorf("%+v", r)
	}
	l.do("GET", "http://api.example.test/a%2fb?c", nil)
	if r := l.do("GET", "https://inner.example.test", nil); r.status != 403 {
		t.Errorf("a private address by way of the parent: %+v", r)
	}
	l.wantSeen("CONNECT api.example.test:443 Basic dTpwdw==", "GET http://api.example.test/a%2fb?c Basic dTpwdw==")
}

func TestSOCKSParent(t *testing.T) {
	l := newLab(t, "default deny", nil)
	p := l.load("allow web example.test")
	p.Parent = func(protocols.Endpoint, bool) *Parent {
		return &Parent{
			Scheme: "socks5", At: protocols.Endpoint{Host: "parent.example.test", Port: 1080}, User: "u", Password: swap.NewSecret("pw"),
		}
	}
	l.proxy.SetPolicy(p)
	l.raw = func(conn net.Conn) {
		defer conn.Close()
		to, ok := acceptSOCKS(conn, "pw")
		secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{l.origin}})
		r := must(http.ReadRequest(bufio.NewReader(secure)))
		fmt.Fprint(secure, "HTTP/1.0 200 OK\r\n\r\n", ok, " ", to, r.RequestURI)
		secure.Close()
	}
	if r := l.do("GET", apiURL+"/a", nil); r.body != "true api.example.test:443/a" {
		t.Errorf("%+v", r)
	}
}

func TestTheLimitOnFlows(t *testing.T) {
	l := newLab(t, "default allow", nil)
	l.proxy.flows.Add(maxFlows)
	l.wantRefused(l.do("GET", apiURL, nil), byLimit, "8192 open connections")
}

func TestObservingOpensNoAddress(t *testing.T) {
	const rules = "deny 198.51.100.0/24\nallow web api.example.test read-only"
	l := newLab(t, rules, nil)
	observing := l.load(rules)
	observing.Firewall = observing.Firewall.Observing()
	l.proxy.SetPolicy(observing)
	l.addresses = map[string]string{"a.example.test": "169.254.169.254", "b.example.test": "198.51.100.1", "c.example.test": "10.0.0.1"}
	for host := range l.addresses {
		if r := l.do("GET", "https://"+host, nil); r.status != http.StatusForbidden {
			t.Errorf("%s: %+v", host, r)
		}
	}
	l.do("PUT", apiURL, nil)
	l.wantSeen("PUT api.example.test/")
}
