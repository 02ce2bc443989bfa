package swap

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"verbot/protocols"
)

var tokenHost = protocols.Endpoint{Host: "auth.example.test", Port: 443}

type memoryStore struct {
	changing, mu sync.Mutex
	tokens       TokenSet
}

func (s *memoryStore) Load(context.Context) (TokenSet, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens.Access.Reveal() == "" {
		return TokenSet{}, ErrAbsent
	}
	return s.tokens, nil
}

func (s *memoryStore) Update(ctx context.Context, change func(*TokenSet)) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	before, _ := s.Load(ctx) // it may be empty
	after := before
	change(&after)
	if after.Access != before.Access || after.Refresh != before.Refresh {
		s.put(after)
	}
	return nil
}

func (s *memoryStore) put(t TokenSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens = t
}

func (*memoryStore) String() string { return "memory" }

// sharedLogin returns a set with the user's login, which has expired, and the placeholder of its refresh token.
func sharedLogin(t *testing.T) (*Set, *memoryStore, string) {
	store := &memoryStore{
		tokens: TokenSet{Access: NewSecret("REAL-access-0"), Refresh: NewSecret("REAL-refresh-0"), Expires: time.Now(), Scope: "all"},
	}
	source := &SignIn{TokenURL: &url.URL{Scheme: "https", Host: tokenHost.Host, Path: "/token"}, Shared: store}
	set, _ := load(Credential{Name: "app", Kind: OAuth, Hosts: []Host{{At: own}}, Source: source})
	placeholders, ok := set.SharedLogin(t.Context(), "app")
	if !ok {
		t.Fatal("there is no login")
	}
	return set, store, placeholders.Refresh.Reveal()
}

// askForTokens takes a request through a plan, and returns all that the guest gets.
func askForTokens(set *Set, target, mediaType, body string, endpoint func(sent string) (int, string)) (string, error) {
	path, query, _ := strings.Cut(target, "?")
	r := &protocols.Request{
		To: tokenHost, Method: http.MethodPost, Path: path, Query: query, Header: http.Header{"Content-Type": {mediaType}},
		Body: []byte(body),
	}
	plan, err := set.Plan(r, RequestInfo{Encrypted: true})
	if err != nil {
		return "", err
	} else if !plan.IsTokenRequest() {
		return "passed on as it is", nil
	}
	resp, err := plan.Exchange(context.Background(), &http.Request{Header: r.Header.Clone()},
		func(_ context.Context, out *http.Request) (*http.Response, error) {
			sent, err := io.ReadAll(out.Body)
			status, reply := endpoint(string(sent))
			return &http.Response{
				StatusCode: status, Header: http.Header{"Set-Cookie": {"s=REAL-cookie"}}, Body: io.NopCloser(strings.NewReader(reply)),
			}, err
		})
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var got strings.Builder
	err = resp.Write(&got)
	return string(plan.Scrubber().Feed([]byte(got.String()), true)), err
}

func TestRequestsForTokensThatCouldBeReadTwoWaysAreRefused(t *testing.T) {
	set, _, placeholder := sharedLogin(t)
	const good = "grant_type=refresh_token&refresh_token=PH"
	for _, c := range [][3]string{
		{"/token?grant_type=authorization_code&code=x", FormType, good},
		{"/token/", FormType, good},
		{"//TOKEN", "text/plain", ""},
		{"/a/../%74oken;x", "text/plain", ""},
		{"/token.json", "text/plain", ""},
		{"/other", jsonType, `{"grant_type":"password"}`},
		{"/token", "text/plain", good},
		{"/token", "multipart/form-data; boundary=x", good},
		{"/token", FormType, good + "&grant_type=authorization_code"},
		{"/token", FormType, good + "&refresh_token=other"},
		{"/token", FormType, good + ";grant_type=password"},
		{"/token", FormType, "grant_type=refresh_token&refresh_token=other,PH"},
		{"/token", FormType, "grant_type=authorization_code&code=x&refresh_token=PH"},
		{"/token", FormType, "grant_type=" + exchangeGrant + "&subject_token=PH"},
		{"/token", jsonType, `{"grant_type":"refresh_token","refresh_token":"PH","Refresh_Token":"other"}`},
		{"/token", jsonType, `{"grant_type":"password","grant_typ\u0065":"refresh_token","refresh_token":"PH"}`},
		{"/token", jsonType, `{"grant_type":"refresh_token","refresh_token":"PH"} {}`},
		{"/token", jsonType, `null`},
	} {
		got, err := askForTokens(set, c[0], c[1], strings.ReplaceAll(c[2], "PH", placeholder), func(sent string) (int, string) {
			t.Errorf("%q: the endpoint was sent %s", c, sent)
			return http.StatusBadRequest, "{}"
		})
		if err == nil {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestRepliesOfATokenEndpointHoldNoToken(t *testing.T) {
	for _, c := range []struct {
		status              int
		reply, want, stored string // want is empty for a refusal
	}{
		{200, `{"access_token":"REAL-a1","refresh_token":"REAL-r1","expires_in":"60","account":{"uuid":"u"}}`, `"account":{"uuid":"u"}`,
			"REAL-r1"},
		{200, "\ufeff" + `{"access_token":"\u0052EAL-a1","note":"REAL-a1 for REAL-refresh-0"}`, `"access_token":"vbt_`, "REAL-refresh-0"},
		{200, `{"access_token":"REAL-a1","user":{"accessToken":"REAL-x","keys":["REAL-y",{"v":"REAL-z"}],"j":"eyJREAL.e30.x"}}`,
			`"user":{"keys":[{}]}`, "REAL-refresh-0"},
		{200, `access_token=REAL-a1&refresh_token=REAL-r1&device_secret=REAL-d&scope=a`, `&scope=a`, "REAL-r1"},
		{200, `{"error":"slow_down"}`, "slow_down", "REAL-refresh-0"},
		{400, `{"error":"invalid_grant","access_token":"REAL-a1","error_description":"REAL-refresh-0 is spent"}`, "is spent",
			"REAL-refresh-0"},
		{429, `<p>REAL-x</p>`, " 429 ", "REAL-refresh-0"},
		{200, `{"access_token":{"v":"REAL-a1"},"refresh_token":"REAL-r1"}`, "", "REAL-r1"},
		{200, `{"data":{"access_token":"REAL-a1"}}`, "", "REAL-refresh-0"},
		{200, `{"access_token":"REAL-a1"`, "", "REAL-refresh-0"},
		{200, `<access_token>REAL-a1</access_token>`, "", "REAL-refresh-0"},
		{200, `{"access_token":"REAL-a1","more":"` + strings.Repeat("x", maxRewrittenBody) + `"}`, "", "REAL-refresh-0"},
		{302, `{"access_token":"REAL-a1"}`, "", "REAL-refresh-0"},
	} {
		set, store, placeholder := sharedLogin(t)
		got, err := askForTokens(set, "/token", FormType,
			"grant_type=refresh_token&client_id=c&audience=x&scope=less&refresh_token="+placeholder, func(sent string) (int, string) {
				if sent != "client_id=c&grant_type=refresh_token&refresh_token=REAL-refresh-0&scope=all" {
					t.Errorf("the endpoint was sent %s", sent)
				}
				return c.status, c.reply
			})
		if strings.Contains(got, "REAL") || !strings.Contains(got, c.want) || errors.Is(err, ErrUnreplaced) != (c.want == "") ||
			store.tokens.Refresh.Reveal() != c.stored {
			t.Errorf("%.100s: got %q, %v, and %s is stored", c.reply, got, err, store.tokens.Refresh.Reveal())
		}
	}
}

func TestARefreshThatLosesToTheHostsAgentTakesItsTokens(t *testing.T) {
	set, store, placeholder := sharedLogin(t)
	got, err := askForTokens(set, "/token", FormType, "grant_type=refresh_token&refresh_token="+placeholder, func(string) (int, string) {
		store.put(TokenSet{Access: NewSecret("REAL-theirs"), Refresh: NewSecret("REAL-their-refresh")})
		return http.StatusBadRequest, `{"error":"invalid_grant"}`
	})
	if err != nil || !strings.Contains(got, " 200 ") || strings.Contains(got, "REAL") || store.tokens.Access.Reveal() != "REAL-theirs" {
		t.Errorf("got %q, %v, and %s is stored", got, err, store.tokens.Access.Reveal())
	}
}

func TestTheTokenEndpointsHostIsSentNoAccessToken(t *testing.T) {
	set, _, _ := sharedLogin(t)
	placeholders, _ := set.SharedLogin(t.Context(), "app")
	header := http.Header{"Authorization": {"Bearer " + placeholders.Access.Reveal()}}
	for to, allowed := range map[protocols.Endpoint]bool{own: true, tokenHost: false} {
		_, err := set.Plan(&protocols.Request{To: to, Method: http.MethodGet, Path: "/me", Header: header}, RequestInfo{Encrypted: true})
		if (err == nil) != allowed {
			t.Errorf("%s: %v", to, err)
		}
	}
	if set.Tripwire(other).CheckHeader(header) == nil {
		t.Error("the tripwire missed it")
	}
}
