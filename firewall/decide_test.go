package firewall

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"verbot/protocols"
)

// table reads rules of the form "VERDICT PROTOCOL HOST [LIST] [on PATTERN]" or "default VERDICT", separated by ";".
func table(tb testing.TB, policy string) *Table {
	tb.Helper()
	var rules []Rule
	fallback := Rule{Source: "default"}
	verdicts := map[string]Verdict{"allow": Allow, "ask": Ask}
	for i, line := range strings.Split(policy, ";") {
		line, glob, _ := strings.Cut(line, " on ")
		f := strings.Fields(line)
		if f[0] == "default" {
			fallback.Verdict = verdicts[f[1]]
			continue
		}
		r := Rule{Verdict: verdicts[f[0]], Protocol: f[1], On: NewPattern(glob), Source: strconv.Itoa(i + 1)}
		var err error
		r.Host, r.Ports, err = ParseHost(f[2])
		if err != nil {
			tb.Fatal(err)
		}
		for _, item := range strings.FieldsFunc(strings.Join(f[3:], ""), func(r rune) bool { return r == ',' }) {
			var e protocols.Effect
			switch {
			case strings.Contains(item, "-"):
				r.Mode = Mode(item)
			case e.UnmarshalText([]byte(item)) == nil:
				r.Effects = append(r.Effects, e)
			default:
				r.Verbs = append(r.Verbs, NewPattern(item))
			}
		}
		rules = append(rules, r)
	}
	return NewTable(rules, fallback)
}

// request reads "METHOD HOST/PATH", where the method WS is a WebSocket upgrade.
func request(tb testing.TB, s string) (protocols.Endpoint, []protocols.Action) {
	tb.Helper()
	method, target, _ := strings.Cut(s, " ")
	host, path, _ := strings.Cut(target, "/")
	to, err := protocols.ParseEndpoint(host, 443)
	if err != nil {
		tb.Fatal(err)
	}
	r := &protocols.Request{Method: method}
	r.Path, r.Query, _ = strings.Cut("/"+path, "?")
	if method == "WS" {
		r.Method, r.Header = "GET", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	}
	return to, protocols.Web(r)
}

func TestModes(t *testing.T) {
	effects := []protocols.Effect{protocols.Read, protocols.Write, protocols.Destructive, protocols.Secret, protocols.Unknown}
	for mode, want := range map[string]string{
		"":                  "[allow allow allow allow allow]",
		"block-destructive": "[allow allow deny deny deny]",
		"ask-before-write":  "[allow ask ask ask ask]",
		"read-only":         "[allow deny deny deny deny]",
	} {
		var got []string
		for _, e := range effects {
			d := New(table(t, "allow web h "+mode), nil).Decide(protocols.Endpoint{Host: "h", Port: 1},
				[]protocols.Action{{Protocol: "web", Verb: "X", Effect: e}})
			got = append(got, d.Verdict.String())
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", mode, got, want)
		}
	}
}

func TestDecide(t *testing.T) {
	for policy, cases := range map[string]map[string]string{
		"allow web a.test; allow web *.b.test; allow web =c.test:80,8000-8100; allow web 192.0.2.0/24; allow web localhost:5432": {
			"GET a.test": "allow 1", "GET x.y.a.test": "allow 1", "GET xa.test": "deny default", "GET a.test.evil": "deny default",
			"GET b.test": "deny default", "GET x.b.test": "allow 2",
			"GET c.test:8100": "allow 3", "GET c.test:8101": "deny default", "GET x.c.test:80": "deny default",
			"GET 192.0.2.9": "allow 4", "GET [::ffff:192.0.2.9]": "allow 4", "GET 127.0.0.1:5432": "allow 5", "GET [::1]:5432": "allow 5",
		},
		"allow web h read-only,PUT on /up/**; allow web h": {
			"PUT h/up/a": "allow 1", "POST h/up/a": "deny 1", "POST h/other": "allow 2",
			"POST h/UP/a": "deny 1", "POST h//up/a": "deny 1", "POST h/x/../up/a": "deny 1", "GET h/x/../up/a": "allow 2",
			"PUT h/up/a?_method=DELETE": "deny 1",
		},
		"allow web h GET":       {"GET h": "allow 1", "HEAD h": "deny 1", "WS h": "deny 1"},
		"allow web h GET,write": {"WS h": "allow 1", "DELETE h": "deny 1"},
		"allow web h P*":        {"PATCH h": "allow 1", "GET h": "deny 1", "POST h/?_method=zap": "deny 1"},
		"deny web h DELETE; ask web h write; default allow": {
			"DELETE h": "deny 1", "POST h": "ask 2", "GET h": "allow default", "GET h/?_method=zap": "deny 1", "MOVE h": "ask 2",
		},
		"deny web h read on /secret; allow web h": {"WS h/secret": "deny 1", "POST h/secret": "allow 2"},
		"allow web app.localhost": {
			"GET app.localhost": "allow 1", "GET admin.localhost": "deny default", "GET localhost": "deny default",
		},
		"ask web h destructive": {"DELETE h": "ask 1", "MOVE h": "deny default"},
		"deny web h on /admin/**; deny web h on /p/*/vars; deny web h on /key; allow web h": {
			"GET h/admin": "deny 1", "GET h/%61dmin/x": "deny 1", "GET h/admin;v=1/x": "deny 1", "GET h/admin%2fx": "deny 1",
			"GET h/%2561dmin":      "deny 1",
			"GET h/x/%2e%2e/admin": "deny 1", "GET h/p/a%2Fb/vars": "deny 2", "GET h/key/": "deny 3", "GET h/administrator": "allow 4",
		},
		"allow web h on /@acme/**; allow web h on /**/*.tgz; deny web h": {
			"GET h/@acme%2fwidget": "allow 1", "GET h/@acme/%2e%2e/admin": "deny 3", "GET h/@ACME/x": "deny 3",
			"GET h/a/b.tgz": "allow 2", "GET h/admin;x.tgz": "deny 3", "GET h/admin#x.tgz": "deny 3",
		},
	} {
		f := New(table(t, policy), nil)
		for req, want := range cases {
			if d := f.Decide(request(t, req)); d.Verdict.String()+" "+d.Rule.Source != want {
				t.Errorf("%s: %s: got %v by %s, want %s", policy, req, d.Verdict, d.Rule.Source, want)
			}
		}
	}
}

func TestBaseRulesOnlyRestrict(t *testing.T) {
	f := New(table(t, "allow web a; allow tcp b"), table(t, "deny web a DELETE; allow web c; deny web b PUT; default allow"))
	for req, want := range map[string]Verdict{"GET a": Allow, "DELETE a": Deny, "GET c": Deny, "GET b": Allow, "PUT b": Deny} {
		if got := f.Decide(request(t, req)).Verdict; got != want {
			t.Errorf("%s: got %v, want %v", req, got, want)
		}
	}
	if f.Flow(protocols.Endpoint{Host: "b", Port: 443}).Uninspected {
		t.Error("a tcp rule lifted the inspection that a base rule needs")
	}
	if f.Decide(protocols.Endpoint{Host: "a", Port: 443}, nil).Verdict != Deny {
		t.Error("a request with no action was not denied")
	}
}

func TestFlow(t *testing.T) {
	for policy, want := range map[string]string{
		"allow tcp h":                     "allow uninspected",
		"allow any h":                     "allow",
		"default allow":                   "allow",
		"allow web h":                     "deny",
		"allow any h read-only":           "deny",
		"deny any h DELETE; allow tcp h":  "deny",
		"ask any h":                       "ask",
		"deny tcp h; default allow":       "deny closed",
		"deny web h on /a; allow web h:1": "deny closed",
	} {
		flow := New(table(t, policy), nil).Flow(protocols.Endpoint{Host: "h", Port: 22})
		got := flow.Opaque.Verdict.String() + map[bool]string{true: " uninspected"}[flow.Uninspected] +
			map[bool]string{true: " closed"}[flow.Closed]
		if got != want {
			t.Errorf("%s: got %q, want %q", policy, got, want)
		}
	}
}

func TestAdmit(t *testing.T) {
	for _, c := range []struct {
		policy, addr string
		routed, own  bool
		want         Verdict
	}{
		{policy: "allow web *.test", addr: "203.0.113.7", want: Allow},
		{policy: "allow web *.test", addr: "203.0.113.7", own: true},
		{policy: "allow web *.test", addr: "10.1.2.3"},
		{policy: "allow web test", addr: "10.1.2.3"},
		{policy: "default allow", addr: "127.0.0.1"},
		{policy: "default allow", addr: "0.0.0.0"},
		{policy: "default allow", addr: "::ffff:10.1.2.3"},
		{policy: "default allow", addr: "64:ff9b::a01:203"},
		{policy: "default allow", addr: "fd12::1"},
		{policy: "allow web h.test:80; default allow", addr: "10.1.2.3"},
		{policy: "allow web h.test", addr: "10.1.2.3", want: Allow},
		{policy: "allow web *.test", addr: "10.1.2.3", routed: true, want: Allow},
		{policy: "allow web *.test; allow web 10.0.0.0/8", addr: "10.1.2.3", want: Allow},
		{policy: "allow web h.test; deny any 10.0.0.0/8", addr: "10.1.2.3"},
		{policy: "allow web h.test; deny any 203.0.113.0/24", addr: "203.0.113.7", routed: true},
		{policy: "allow web h.test; allow any 10.1.2.3; deny any 10.0.0.0/8", addr: "10.1.2.3", want: Allow},
		{policy: "allow web h.test; allow web 10.0.0.0/8 read-only", addr: "10.1.2.3"},
		{policy: "allow web h.test; allow web 0.0.0.0/0", addr: "169.254.169.254", routed: true},
		{policy: "allow web h.test", addr: "100.100.100.200"},
		{policy: "allow web h.test", addr: "fd00:ec2::254"},
		{policy: "allow web h.test; allow web 169.254.169.254", addr: "169.254.169.254", want: Allow},
	} {
		to, actions := request(t, "PUT h.test")
		dial := Dial{To: to, Addr: netip.AddrPortFrom(netip.MustParseAddr(c.addr), 443), Actions: actions, Routed: c.routed, Own: c.own}
		if got := New(table(t, c.policy), nil).Admit(dial).Verdict; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestShadowed(t *testing.T) {
	for policy, want := range map[string]bool{
		"allow web a.test read-only; deny web x.a.test DELETE":    true,
		"allow any *; deny web a.test":                            true,
		"allow web h on /a/**; deny web h on /a/b/*":              true,
		"allow web h:80; allow web h:443; deny web h:80,443":      true,
		"deny web h write,P*; ask web h PUT":                      true,
		"allow any 10.0.0.0/8; deny any 10.1.0.0/16":              true,
		"allow any *; deny any 10.0.0.0/8":                        false,
		"allow web *.a.test; deny web a.test":                     false,
		"allow web =a.test; deny web a.test":                      false,
		"allow web h:80; deny web h":                              false,
		"allow web h on /a/*; deny web h on /a/**":                false,
		"deny web h DELETE; deny web h":                           false,
		"deny web x.a.test DELETE; allow web a.test; deny tcp a.": false,
	} {
		got := false
		for range table(t, policy).Shadowed() {
			got = true
		}
		if got != want {
			t.Errorf("%s: shadowed = %v", policy, got)
		}
	}
}

func TestAddingADenyNeverAllowsMore(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	rule := func(verdict string) string {
		list := pick("", "GET", "write", "destructive,PUT")
		if verdict == "allow" {
			list = pick(list, "read-only", "block-destructive", "ask-before-write")
		}
		return fmt.Sprintf("%s web %s %s%s", verdict, pick("*", "a", "*.a", "=b.a:443"), list, pick("", " on /x/**", " on /*/y", " on /x"))
	}
	for range 5000 {
		rules := []string{rule(pick("allow", "ask")), rule(pick("allow", "deny")), rule("allow"), "default " + pick("allow", "ask", "deny")}
		more := slices.Insert(slices.Clone(rules), rng.IntN(4), rule("deny"))
		req := pick("GET", "PUT", "DELETE", "MOVE", "WS") + " " + pick("a", "b.a", "c") +
			pick("/x", "/X/y", "/z/../x", "/x;a/y", "/z?_method=PUT")
		before := New(table(t, strings.Join(rules, ";")), nil).Decide(request(t, req)).Verdict
		if after := New(table(t, strings.Join(more, ";")), nil).Decide(request(t, req)).Verdict; after > before {
			t.Fatalf("%s: %v under %q, but %v under %q", req, before, rules, after, more)
		}
	}
}

func BenchmarkScale(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			var rules []string
			for i := range n / 2 {
				rules = append(rules, fmt.Sprintf("allow web h%d.test", i), fmt.Sprintf("deny web api.test on /p%d/**", i))
			}
			f := New(table(b, strings.Join(rules, ";")+";allow web api.test read-only"), nil)
			to, actions := request(b, "GET api.test/v1/items")
			for b.Loop() {
				f.Decide(to, actions)
			}
		})
	}
}
