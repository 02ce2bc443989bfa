package swap

import (
	"net/http"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

const (
	googleKey = "AIzaSyA-3kQ9_xZ7-bN2mP5-rT8vW1-yC4eH6-j"
	hexKey    = "0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c"
	uuidKey   = "3f2a9c1e-7b4d-4e8a-9f60-1c5d2b7e8a43"

	asForm  = "POST / | Content-Type: application/x-www-form-urlencoded | <"
	asJSON  = "POST / | Content-Type: application/json | <"
	asParts = "POST / | Content-Type: multipart/form-data; boundary=\"B\" | <"
)

func part(parameters, value string) string {
	return "--B\r\nContent-Disposition: form-data; " + parameters + "\r\n\r\n" + value + "\r\n"
}

func requestTo(to protocols.Endpoint, text string) *protocols.Request {
	r := testreq.Parse(text)
	r.To = to
	return r
}

var foreignLogins = []string{
	"GET /?$key=theirs", "GET /?%24key=theirs", "GET /?%2524KEY=theirs", "GET /?key=" + googleKey, "GET /?Key=AIzaSy-a-b-c-d-e-f",
	"GET /?key=PH&key=" + googleKey, "GET /?a=1;key=" + googleKey, "GET /?key=%41" + googleKey[1:] + "%", "GET /?key=+" + googleKey,
	"GET /?key=Xk3-9fQ2_LmZ8-aB7cD1-eF5gH9-iJ2kL6mN", "GET /?token=glpat-aB3-dE6_gH9-jK2-mN5x", "GET /?auth=Bearer+ghp_abcdefghij",
	"GET /?$access_token=theirs", "GET /?accessToken=theirs", "GET /?api.key=theirs", "GET /?api_key[]=theirs", "GET /?[api_key]=theirs",
	"GET /?+api_key=theirs", "GET /?api_key%00x=theirs", "GET /?acce%C5%BFs_token=theirs", "GET /?subscription-key=theirs",
	"GET /?$httpHeaders=A:b%0D%0AAuthorization:Bearer%20theirs",
	"GET / | X.Api.Key: theirs", "GET / | DD-API-KEY: theirs", "GET / | Grpc-Metadata-Authorization: theirs",
	"GET / | Ocp-Apim-Subscription-Key: theirs", "GET / | Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.theirs",
	asForm + "a=1&%24key=theirs", asForm + "a=1;private_token=theirs&b=2", "POST / | <access_token=theirs",
	asForm + strings.Repeat("+", 2*maxParam) + "api_key=theirs",
	"POST /?$ct=application/x-www-form-urlencoded | Content-Type: a/b | <$key=x",
	asJSON + `{"api_key":"theirs"}`, asJSON + "\ufeff" + ` {"a":{"b":["\"}\\"]}, "api\u005fKey" : "theirs"}`,
	asJSON + `{"api_key":"PH","api_key":"theirs"}`, asJSON + `{"key":"` + googleKey + `"}`, asForm + `{"access_token":"theirs"}`,
	asParts + part(`name="file"`, "text") + part(`name="access_token"`, "theirs") + "--B--",
	asParts + part(`NAME=private_token`, "theirs"), asParts + part(`name*=utf-8''api%5Fkey`, "theirs"),
	asParts + part(`x=`+strings.Repeat("x", maxPartStart)+`; name=api_key`, "theirs"), asParts + part("name=api_key\r\n--Bx: y", "theirs"),
	"POST / | Content-Type: multipart/form-data; boundary*=utf-8''%42 | <" + part("name=api_key", "theirs"),
	asParts + part(`x="--B"; name="api_key"`, "theirs"), strings.ReplaceAll(asParts+part(`name="api_key"`, "theirs")+"--B--", "\r", ""),
}

var honestRequests = []string{
	"GET /?key=reports/2024/q3-final.csv", "GET /?key=created-at&sort=key", "GET /?key=" + uuidKey, "GET /?key=" + hexKey,
	"GET /?key=Linux-node-" + hexKey + hexKey[:24], "GET /?key=macOS-ARM64-Node20-Build-Cache-Release-v2", "GET /?key=npm_config_registry",
	"GET /?key=ASIA-PACIFIC-REPORT", "GET /?key=quarterly-report-for-the-board", "GET /?token=Q2c4SW9xTnpZV2RsTFRJd01qUXRNRGt0TVRJeA",
	"GET /?pageToken=theirs&keys=1&monkey=2", "GET /?api_key=", "GET /?api_key=PH&$key=PH", "GET /?$httpHeaders=Content-Type:text/plain",
	"GET / | Idempotency-Key: 7", "GET / | X-Csrf-Token: 7", "GET / | Sec-WebSocket-Key: 7", "GET / | Proxy-Authorization: Basic eDp5",
	asJSON + `{"key":"colour","value":"api_key"}`, asJSON + `{"config":{"api_key":"x"},"list":[{"api_key":"x"}]}`,
	asJSON + `{"text":"\",\"api_key\":\"x"}`, asJSON + `[{"api_key":"x"}]`, asJSON + `{"api_key":null,"name":"x"}`,
	asParts + part(`name="key"`, "uploads/a.txt") + part(`name="file"; filename="api_key"`, "name=api_key\r\n\r\nx") + "--B--",
	"PUT / | <api_key=x", `PUT / | Content-Type: text/plain | <{"api_key":"x"}`,
}

// planInPieces gives the plan the start of the body, and then the rest in pieces of a size.
func planInPieces(set *Set, r *protocols.Request, size int) error {
	rest := r.Body[min(size, len(r.Body)):]
	r.Body, r.Partial = r.Body[:len(r.Body)-len(rest)], len(rest) > 0
	plan, err := set.Plan(r, RequestInfo{Encrypted: true})
	for err == nil && len(rest) > 0 {
		n := min(size, len(rest))
		err = plan.CheckBody(rest[:n], n == len(rest))
		rest = rest[n:]
	}
	return err
}

func TestAStrangersKeyIsRefusedInEverySpelling(t *testing.T) {
	set, placeholder := load(credential(realToken))
	for refused, requests := range map[bool][]string{true: foreignLogins, false: honestRequests} {
		for _, text := range requests {
			for _, size := range []int{1, 7, 1 << 20} {
				err := planInPieces(set, requestTo(own, strings.ReplaceAll(text, "PH", placeholder)), size)
				if (err != nil) != refused {
					t.Errorf("%.200q in pieces of %d: got %v, want refused: %t", text, size, err, refused)
				}
			}
		}
	}
}

func TestAKeyWithTheFormOfTheHostsOwnIsRefused(t *testing.T) {
	for _, c := range []struct{ own, theirs, honest string }{
		{strings.Repeat("a1", 20), "token=" + hexKey, "token=" + hexKey[:32]},
		{"9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "key=" + uuidKey, "key=quarterly-report-for-the-board-final"},
		{"exb-" + strings.Repeat("a1", 20), "key=exb-" + hexKey, "key=exb-build-cache-for-linux"},
		{"ghp_" + strings.Repeat("aB3", 12), "key=ghp_" + hexKey[:36], "key=" + hexKey},
		{"AIza" + strings.Repeat("aB3_-", 7), "key=anything", "orderBy=key"},
	} {
		set, _ := load(credential(c.own))
		for query, refused := range map[string]bool{c.theirs: true, c.honest: false} {
			if _, err := set.Plan(requestTo(own, "GET /?"+query), RequestInfo{Encrypted: true}); (err != nil) != refused {
				t.Errorf("%s beside %s: got %v, want refused: %t", query, c.own, err, refused)
			}
		}
	}
}

func TestAnotherServicesKeyIsDataInAuthenticatedJSON(t *testing.T) {
	random := strings.Repeat("aB3", 12)
	for _, c := range []struct {
		own, body string
		refused   bool
	}{
		{hexKey[:30], `{"access_token":"access-sandbox-` + uuidKey + `"}`, false},
		{"hvs." + random, `{"api_key":"` + googleKey + `","token":"ghp_` + random + `","client_secret":"x","private_token":"x"}`, false},
		{"glpat-" + random, `{"auth_token":"ghp_` + random + `","api_key":"` + hexKey + `"}`, false},
		{strings.Repeat("a1", 20), `{"api_key":"` + hexKey + `"}`, true},
		{"hvs." + random, `{"access_token":"hvs.theirs"}`, true},
		{"ghp_" + random, `{"api_key":" Bearer github_pat_` + random + `"}`, true},
		{"sk-ant-api03-" + random, `{"api_key":"sk-ant-oat01-theirs"}`, true},
		{"eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln", `{"access_token":"eyJhbGciOiJub25lIn0.e30.c2ln"}`, true},
		{"glpat-" + random, `{"access_token":"` + hexKey + `"}`, true},
	} {
		set, placeholder := load(credential(c.own))
		const head = "POST / | Content-Type: application/json | "
		for _, size := range []int{7, 1 << 20} {
			err := planInPieces(set, requestTo(own, head+"Authorization: Bearer "+placeholder+" | <"+c.body), size)
			if (err != nil) != c.refused {
				t.Errorf("%s beside %s: got %v, want refused: %t", c.body, c.own, err, c.refused)
			}
			if planInPieces(set, requestTo(own, head+"<"+c.body), size) == nil {
				t.Errorf("%s passes with no other login", c.body)
			}
		}
	}
}

func TestAKeyWithHyphensIsKeptOutOfTraces(t *testing.T) {
	set, _ := load(credential(realToken))
	if got := set.Redact("/v1/" + googleKey); got != "/v1/AIza"+mask {
		t.Errorf("got %s", got)
	}
}

func TestCookiesBelongToTheHostThatSetThem(t *testing.T) {
	named := func(name string, hosts ...string) Credential {
		c := credential(realToken)
		c.Name, c.Hosts = name, nil
		for _, text := range hosts {
			host, _ := ParseHost(text)
			c.Hosts = append(c.Hosts, host)
		}
		return c
	}
	credentials := []Credential{
		named("one", "a.example.test", "b.example.test", "*.wild.test", "*.github.io", "*.co.uk", "localhost", "10.0.0.1", "11.0.0.1"),
		named("two", "c.example.test"),
	}
	for _, c := range []struct {
		from, attributes, to string
		arrives              bool
	}{
		{"a.example.test", "", "a.example.test", true},
		{"a.example.test", "; Domain=elsewhere.test", "a.example.test", true},
		{"localhost:81", "", "127.0.0.1:81", true},
		{"a.example.test", "; DOMAIN = .Example.test", "b.example.test", true},
		{"x.wild.test", "; Domain=wild.test", "y.z.wild.test", true},
		{"a.example.test", "", "b.example.test", false},
		{"a.example.test", "", "c.example.test", false},
		{"a.example.test", "", "a.example.test:8443", false},
		{"a.example.test", "; Domain=example.test", "c.example.test", false},
		{"a.example.test", "; Domain=b.example.test", "b.example.test", false},
		{"a.example.test", "; Domain=example.test; Domain=a.example.test", "b.example.test", false},
		{"a.example.test", "; Domain=test", "x.wild.test", false},
		{"x.wild.test", "", "y.wild.test", false},
		{"x.wild.test", "", "y.x.wild.test", false},
		{"x.github.io", "; Domain=github.io", "y.github.io", false},
		{"x.co.uk", "; Domain=co.uk", "y.co.uk", false},
		{"10.0.0.1", "; Domain=0.0.1", "11.0.0.1", false},
	} {
		set := NewVault(nil, nil).Load(credentials)
		planFor := func(host string) *Plan {
			to, _ := protocols.ParseEndpoint(host, 443)
			plan, _ := set.Plan(requestTo(to, "GET /"), RequestInfo{Encrypted: true})
			return plan
		}
		planFor(c.from).HandleResponse(t.Context(), &http.Response{Header: http.Header{"Set-Cookie": {"id=7" + c.attributes}}})
		out := &http.Request{Header: http.Header{"Cookie": {"id=7"}}}
		err := planFor(c.to).Apply(t.Context(), out)
		if err != nil || (out.Header.Get("Cookie") == "id=7") != c.arrives {
			t.Errorf("%+v: got %v, %v", c, out.Header, err)
		}
	}
}

func TestAClientsSecretIsNoLeakAtItsTokenEndpoint(t *testing.T) {
	set, _, _ := sharedLogin(t)
	for path, leaks := range map[string]int{"/token": 0, "/other": 1} {
		r := requestTo(tokenHost, asForm+"client_secret=the-same-in-every-copy")
		r.Path = path
		if got := set.Leaks(r); len(got) != leaks {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
