package swap

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"verbot/protocols"
)

var (
	own   = protocols.Endpoint{Host: "api.example.test", Port: 443}
	other = protocols.Endpoint{Host: "other.example.test", Port: 443}
)

const realToken = "s3cr3t/Real+Token~9f8e7d6c5b4a"

type sourceFunc func() (string, error)

func (f sourceFunc) Read(context.Context) (Value, error) {
	s, err := f()
	return Value{Secret: NewSecret(s)}, err
}
func (sourceFunc) Advice() string { return "run login" }
func (sourceFunc) String() string { return "test" }

func credential(token string) Credential {
	return Credential{Name: "api", Hosts: []Host{{At: own}}, Env: "TOKEN", Source: sourceFunc(func() (string, error) { return token, nil })}
}

func load(c Credential) (set *Set, placeholder string) {
	set = NewVault(nil, func(*SourceError) {}).Load([]Credential{c})
	return set, set.all[0].Placeholder
}

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestSecretPrintsAsAMask(t *testing.T) {
	s := NewSecret(realToken)
	encoded, _ := json.Marshal(s)
	shown := fmt.Sprintf("%v %s %q %#v %x %+v %s %v", s, s, s, s, s, KnownSecret{Secret: s}, encoded, s.LogValue())
	if strings.Contains(shown, "s3cr3t") {
		t.Error(shown)
	}
}

func TestPlaceholderShapes(t *testing.T) {
	for token, shape := range map[string]string{
		"ghp_" + strings.Repeat("aB3", 12):                 `^ghp_[A-Za-z0-9]{36}$`,
		"sk-ant-api03-" + strings.Repeat("aB3_", 24):       `^sk-ant-api03-[A-Za-z0-9]{96}$`,
		"exb-" + strings.Repeat("0123456789abcdefabcd", 2): `^exb-[0-9a-f]{40}$`,
		"AKIAIOSFODNN7EXAMPLE":                             `^AKIA[A-Z0-9]{16}$`,
		"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtZSJ9.c2ln":       `^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+$`,
		"my-own-passphrase":                                `^vbt_[A-Za-z0-9]{20,}$`,
	} {
		_, first := load(credential(token))
		_, second := load(credential(token))
		if !regexp.MustCompile(shape).MatchString(first) || first == second || strings.Contains(first, token[len(token)-6:]) {
			t.Errorf("%s: got %s and %s, want two different ones like %s", token, first, second, shape)
		}
	}
}

func TestPlaceholdersLastUntilTheShapeChanges(t *testing.T) {
	vault := NewVault(nil, nil)
	first := vault.Load([]Credential{credential(realToken)}).Env()[0]
	again := NewVault(vault.Placeholders(), nil).Load([]Credential{credential("another-plain-token")}).Env()[0]
	if again != first {
		t.Errorf("the placeholder changed from %s to %s", first, again)
	}
	shaped := NewVault(vault.Placeholders(), nil).Load([]Credential{credential("ghp_" + strings.Repeat("a1B", 12))}).Env()[0]
	if !strings.HasPrefix(shaped, "TOKEN=ghp_") {
		t.Errorf("the placeholder did not follow the token's shape: %s", shaped)
	}
}

func TestSlots(t *testing.T) {
	const refused = "refused"
	foreign := "ghp_" + strings.Repeat("x7Y", 12)
	for _, c := range []struct {
		name   string
		edit   func(*Credential)
		header string // NAME: VALUE, where a value that starts with ! goes in Basic
		query  string
		want   string
	}{
		{name: "bearer", header: "Authorization: bearer PH", want: "Authorization: bearer REAL"},
		{name: "bare", header: "Authorization: PH", want: "Authorization: REAL"},
		{name: "password", header: "Authorization: !bot:PH", want: "Authorization: !bot:REAL"},
		{name: "user", header: "Authorization: !PH:", want: "Authorization: !REAL:"},
		{name: "named", edit: func(c *Credential) { c.Header = "X-Key" }, header: "X-Key: PH", want: "X-Key: REAL"},
		{name: "no slot", header: "X-Note: PH", want: "X-Note: PH"},
		{name: "wrong slot", header: "X-Api-Key: PH", want: "X-Api-Key: PH"},
		{
			name: "attach", edit: func(c *Credential) {
				c.Attach = true
			}, header: "Authorization: Bearer junk", want: "Authorization: Bearer REAL",
		},
		{
			name: "attach basic", edit: func(c *Credential) {
				c.Attach, c.User = true, "bot"
			}, header: "A: b", want: "Authorization: !bot:REAL",
		},
		{name: "other token", header: "Authorization: Bearer theirs", want: refused},
		{name: "inside text", header: "Authorization: Bearer PH,theirs", want: refused},
		{name: "other half", header: "Authorization: !" + foreign + ":PH", want: refused},
		{name: "other header", header: "Private_token: theirs", want: refused},
		{name: "other query", header: "A: b", query: "access%5Ftoken=theirs", want: refused},
		{name: "cursor", header: "A: b", query: "token=page2&key=a.txt", want: "A: b"},
		{name: "absent", header: "Authorization: Bearer theirs", want: refused, edit: func(c *Credential) {
			c.Optional, c.Source = true, sourceFunc(func() (string, error) { return "", ErrAbsent })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			cred := credential(realToken)
			if c.edit != nil {
				c.edit(&cred)
			}
			set, placeholder := load(cred)
			field := func(s string) (name, value string) {
				name, value, _ = strings.Cut(strings.NewReplacer("PH", placeholder, "REAL", realToken).Replace(s), ": ")
				if pair, ok := strings.CutPrefix(value, "!"); ok {
					value = basic(pair)
				}
				return name, value
			}
			name, value := field(c.header)
			h := http.Header{name: {value}}
			plan, err := set.Plan(&protocols.Request{To: own, Header: h, Query: c.query}, RequestInfo{Encrypted: true})
			if (err != nil) != (c.want == refused) {
				t.Fatalf("Plan: %v", err)
			} else if err != nil {
				return
			}
			if err := plan.Apply(t.Context(), &http.Request{Header: h}); err != nil {
				t.Fatal(err)
			}
			if name, value := field(c.want); h.Get(name) != value {
				t.Errorf("got %v, want %s: %s", h, name, value)
			}
		})
	}
}

func TestSecretsTravelOverTLSOrLoopback(t *testing.T) {
	c := credential(realToken)
	local := protocols.Endpoint{Host: "localhost", Port: 8080}
	c.Hosts = append(c.Hosts, Host{At: protocols.Endpoint{Host: "127.0.0.1", Port: 8080}})
	set, placeholder := load(c)
	for to, allowed := range map[protocols.Endpoint]bool{own: false, local: true} {
		plan, err := set.Plan(&protocols.Request{To: to, Header: http.Header{"Authorization": {placeholder}}}, RequestInfo{})
		if (plan != nil) != allowed || (err == nil) != allowed {
			t.Errorf("%v: %v", to, err)
		}
	}
}

func TestOnlyTheHostsOwnCookiesGoBack(t *testing.T) {
	set, _ := load(credential(realToken))
	h := http.Header{"Cookie": {"login=theirs; lb=7"}}
	plan, _ := set.Plan(&protocols.Request{To: own, Header: h}, RequestInfo{Encrypted: true})
	plan.HandleResponse(t.Context(), &http.Response{Header: http.Header{"Set-Cookie": {"lb=7; Path=/"}}})
	err := plan.Apply(t.Context(), &http.Request{Header: h})
	if err != nil || h.Get("Cookie") != "lb=7" {
		t.Errorf("got %v, %v", h, err)
	}
}

// sent returns what a request with the placeholder carries.
func sent(t *testing.T, set *Set) (*Plan, string, error) {
	t.Helper()
	h := http.Header{"Authorization": {set.all[0].Placeholder}}
	plan, err := set.Plan(&protocols.Request{To: own, Header: h}, RequestInfo{Encrypted: true})
	if err == nil {
		err = plan.Apply(t.Context(), &http.Request{Header: h})
	}
	return plan, h.Get("Authorization"), err
}

func TestManyRefusalsShareOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		c := credential("")
		c.Source = sourceFunc(func() (string, error) { return fmt.Sprint("token-number-", reads.Add(1)), nil })
		set, placeholder := load(c)
		var plans []*Plan
		for range 5 {
			plan, _, _ := sent(t, set)
			plans = append(plans, plan)
		}
		var all sync.WaitGroup
		for _, plan := range plans {
			all.Go(func() {
				if !plan.HandleResponse(t.Context(), &http.Response{StatusCode: http.StatusUnauthorized}) {
					t.Error("the new value was not noticed")
				}
			})
		}
		all.Wait()
		if _, got, _ := sent(t, set); got != "token-number-2" {
			t.Errorf("sent %s", got)
		}
		if got := set.vault.Scrub("token-number-1"); got != placeholder {
			t.Errorf("the old value is scrubbed to %s", got)
		}
	})
}

func TestATokenInFlightIsScrubbedHoweverManyFollowIt(t *testing.T) {
	var reads atomic.Int32
	c := credential("")
	c.Source = sourceFunc(func() (string, error) { return fmt.Sprintf("token-%03d-minted", reads.Add(1)), nil })
	set, placeholder := load(c)
	slow, token, _ := sent(t, set)
	for range maxKnownSecrets {
		set.Reread("api")
		sent(t, set)
	}
	if got := string(slow.Scrubber().Feed([]byte(token), true)); got != placeholder {
		t.Errorf("the echo of %s came as %s", token, got)
	}
}

func TestExpiredTokenIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := credential("")
		c.Source = sourceFunc(func() (string, error) {
			return jwt.NewWithClaims(jwt.SigningMethodHS256,
				jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte("key"))
		})
		set, _ := load(c)
		_, first, _ := sent(t, set)
		time.Sleep(30 * time.Minute)
		_, second, _ := sent(t, set)
		time.Sleep(30 * time.Minute)
		if _, third, _ := sent(t, set); first != second || second == third {
			t.Errorf("sent %s, %s, %s", first, second, third)
		}
	})
}

func TestSlowAndFailingSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, failure := credential(""), errors.New("/home/me/vault is locked")
		c.Source = sourceFunc(func() (string, error) {
			time.Sleep(time.Minute)
			return realToken, failure
		})
		start := time.Now()
		set, _ := load(c)
		if waited := time.Since(start); waited != maxStartDelay {
			t.Errorf("the start waited %v", waited)
		}
		_, _, err := sent(t, set)
		if err == nil || !strings.Contains(err.Error(), "run login") || strings.Contains(err.Error(), "/home/me") {
			t.Errorf("the guest is told: %v", err)
		}
		failure = nil
		time.Sleep(minRereadInterval)
		if _, got, err := sent(t, set); got != realToken {
			t.Errorf("after the source was mended: %s, %v", got, err)
		}
	})
}

func TestValuesThatAreNoToken(t *testing.T) {
	const issued = "vbt_Qm3xT7pLw2RkV9cYh5Nd9kTz"
	for value, want := range map[string]string{"abc": "fewer than 4", "token\nuser: me": "several lines", issued: "own placeholder"} {
		set := NewVault(map[string]string{"api": issued}, func(*SourceError) {}).Load([]Credential{credential(value)})
		_, _, err := sent(t, set)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", value, err)
		}
	}
}

func TestLeaks(t *testing.T) {
	set, placeholder := load(credential(realToken))
	foreign := "ghp_" + strings.Repeat("x7Y", 12)
	for want, r := range map[string]protocols.Request{
		"": {
			Header: http.Header{"Authorization": {basic("bot:" + placeholder)}}, Body: []byte("npm_config_registry_of_the_team"),
		},
		"header Authorization":   {Header: http.Header{"Authorization": {"Bearer some-opaque-token"}}},
		"parameter access_token": {Query: "access_token=some-opaque-token"},
		"URL":                    {Path: "/x/" + foreign},
		"body":                   {Body: []byte(`{"k":"` + realToken + `"}`)},
	} {
		leaks := set.Leaks(&r)
		if len(leaks) != min(len(want), 1) ||
			want != "" && (leaks[0].Where != want || regexp.MustCompile("opaque|x7Y|s3cr3t").MatchString(leaks[0].Preview)) {
			t.Errorf("want one in %q, got %v", want, leaks)
		}
	}
	if got := set.Redact("/" + foreign + "/" + realToken); got != "/ghp_[secret]/"+placeholder {
		t.Errorf("redacted to %s", got)
	}
}
