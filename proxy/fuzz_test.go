package proxy

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/policy"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// FuzzFrames holds that the frames which are passed on carry just what the filter was shown.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(appendFrame(nil, wsText, []byte("one"), true), appendFrame(nil, wsFinal|0x09, nil, false),
		appendFrame(nil, wsFinal, make([]byte, 200), true)))
	f.Add([]byte("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xffabc"))
	f.Add([]byte("\x81\x7e\x00\x01a\xc1\x00"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		pass := func(src io.Reader) (out []byte, shown []string) {
			out, _ = io.ReadAll(newFrameFilter(src, func(payload []byte, isControl, last bool) ([]byte, error) {
				shown = append(shown, fmt.Sprintf("%q %t %t", payload, isControl, last))
				return payload, nil
			}))
			return out, shown
		}
		out, shown := pass(iotest.OneByteReader(bytes.NewReader(wire)))
		again, sent := pass(bytes.NewReader(out))
		if !slices.Equal(shown, sent) || len(again) != len(out) {
			t.Errorf("the filter saw %v, and %v was sent", shown, sent)
		}
	})
}

// FuzzSOCKS holds that nobody gets in without the password, or to a host that is not in its canonical spelling.
func FuzzSOCKS(f *testing.F) {
	const login = "\x05\x01\x02\x01\x01u\x06secret\x05\x01\x00"
	f.Add(login + "\x03\x06A.test\x01\xbb")
	f.Add(login + "\x01\x7f\x00\x00\x01\x00\x50")
	f.Fuzz(func(t *testing.T, said string) {
		to, ok := acceptSOCKS(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(said), io.Discard}, "secret")
		host, err := protocols.ParseHost(to.Host)
		if ok && (!strings.Contains(said, "\x06secret") || err != nil || host != to.Host || to.Port == 0) {
			t.Errorf("it is let through to %v", to)
		}
	})
}

// TestNoDenyAllowsMore uses the real decoders, since a deny that names one also changes how traffic is read.
// A deny above a tcp rule has HTTP read, which a rule about its address can then allow, so that one case is left out.
func TestNoDenyAllowsMore(t *testing.T) {
	rng, dirs := rand.New(rand.NewPCG(11, 12)), home.Dirs{Config: t.TempDir(), State: t.TempDir()}
	pick := func(choices string) string {
		all := strings.Split(choices, "|")
		return all[rng.IntN(len(all))]
	}
	scopes := map[string][2]string{
		"any": {"DELETE", "/v2/**"}, "web": {"POST|GET", "/api/**|/*/app.git/**"}, "k8s": {"get,list|delete", "prod/**|*/secrets/**"},
		"aws": {"s3:Get*|s3:DeleteObject", "*/b/**"},
		"git": {"fetch|push", "acme/*|**:refs/heads/main"}, "oci": {"pull|delete", "app"}, "packages": {"download|publish", "left-*"},
		"forge": {"merge", "acme/*"},
		"mcp":   {"drop", "/mcp"}, "model": {"infer|upload", "m*"}, "postgres": {"select|drop", "shop/*"},
	}
	rule := func(verdict, protocol string) string {
		line := verdict + " " + protocol + " " + pick("*|a.test|a.test|*.a.test|=b.a.test:443|10.0.0.0/8|10.1.2.3|203.0.113.0/24")
		if protocol == "tcp" {
			return line
		}
		list := pick("||read|write,destructive|secret,unknown|" + scopes[protocol][0])
		if verdict == "allow" {
			list = pick(list + "|read-only|block-destructive|ask-before-write")
		}
		return line + " " + list + pick("|| on "+pick(scopes[protocol][1]))
	}
	requests := []string{
		"GET /", "DELETE /api/v1/namespaces/prod/pods/p", "GET /api/v1/secrets", "GET /api", "GET /v2/", "PUT /v2/app/manifests/v1",
		"GET /left-pad", "PUT /left-pad",
		"GET /acme/app.git/info/refs?service=git-upload-pack", "GET /acme/app.git/info/refs?service=git-receive-pack",
		"PUT /api/v3/repos/acme/app/pulls/1/merge",
		"DELETE /b/k | Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/us-east-1/s3/aws4_request",
		`POST /v1/messages | <{"model":"m","messages":[]}`,
		`POST /mcp | <{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"drop"}}`,
		`POST /mcp | <{"jsonrpc":"2.0","id":1,"method":"ping"}`,
	}
	// verdicts judges each request, a statement and a flow: by name, and then at an address.
	verdicts := func(rules []string, to protocols.Endpoint, addr netip.AddrPort) (all [][2]firewall.Verdict, unread bool) {
		loaded, err := policy.Loader{Protocols: builtin.Protocols, Text: strings.Join(rules, "\n"), Dirs: dirs}.Load()
		if err != nil && !strings.Contains(err.Error(), "can never be reached") && !strings.Contains(err.Error(), "could never match on") {
			t.Fatalf("%q: %v", rules, err)
		} else if err != nil {
			return nil, false
		}
		p := &judge.Judge{Firewall: loaded.Firewall, Decoders: loaded.Decoders()}
		add := func(d firewall.Decision, actions []protocols.Action) {
			all = append(all, [2]firewall.Verdict{
				d.Verdict, p.CheckAddress(d, firewall.Dial{To: to, Addr: addr, Actions: actions}).Verdict,
			})
		}
		for _, text := range requests {
			r := testreq.Parse(text)
			r.To, r.Host = to, to.Host
			if flow := p.Firewall.Flow(to); flow.Uninspected {
				add(flow.Opaque, nil)
			} else {
				j := p.Decide(r)
				add(j.Decision, j.Views)
			}
		}
		drop := []protocols.Action{{
			Protocol: "postgres", Verb: "drop", Resource: "shop/public.t", Effect: protocols.Destructive,
			VerbHints: protocols.VerbHints{InStream: true},
		}}
		add(p.DecideStream(to, drop).Decision, drop)
		add(p.Firewall.Flow(to).Opaque, nil)
		return all, p.Firewall.Flow(to).Uninspected
	}
	names, compared := append(slices.Clip(requests), "DROP TABLE", "a flow"), 0
	for range 1500 {
		const all = "any|web|tcp|k8s|aws|git|oci|packages|forge|mcp|model|postgres"
		some := "any|web|tcp|" + strings.Repeat(pick(all)+"|", 2) + pick(all)
		rules := []string{
			rule(pick("allow|ask|deny"), pick(some)), rule(pick("allow|ask|deny"), pick(some)), rule("allow", pick(some)),
			"default " + pick("allow|ask|deny"),
		}
		more := slices.Insert(slices.Clone(rules), rng.IntN(4), rule("deny", pick(some)))
		to, addr := protocols.Endpoint{
			Host: pick("a.test|b.a.test|10.1.2.3"), Port: 443,
		}, netip.MustParseAddrPort(pick("10.1.2.3:443|203.0.113.1:443|198.51.100.1:443"))
		if literal, is := to.Addr(); is {
			addr = netip.AddrPortFrom(literal, to.Port)
		}
		before, wasUnread := verdicts(rules, to, addr)
		after, isUnread := verdicts(more, to, addr)
		for i := range min(len(before), len(after)) {
			compared++
			if after[i][0] > before[i][0] || wasUnread == isUnread && after[i][1] > before[i][1] {
				t.Errorf("%s to %v at %v:\n%v under %q\n%v under %q", names[i], to, addr, before[i], rules, after[i], more)
				break
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d verdicts were compared", compared)
	}
}
