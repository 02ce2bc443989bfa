//go:build linux

package e2e

import (
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/host/home"
)

// subscription starts stand-ins for three token endpoints, whose refresh tokens work once, and for the APIs that take
// their access tokens: the model APIs, and an echo at api.example.test. $WORK/lab.rules routes their hosts there.
// $WORK/subscription.log has a line for each request. Every token that they issue has "r3alT0k" in it.
//
// subscription login claude|codex [expired] writes a login to the agent's file in $HOME.
// subscription seed VARIABLE sets a variable to a refresh token.
// subscription revoke ends every access token.
// subscription challenge has the endpoints answer their next request with a page for a browser.
// subscription slow DURATION delays the endpoints' answers.
func subscription(ts *testscript.TestScript, _ bool, args []string) {
	work := ts.Getenv("WORK")
	if len(args) == 0 {
		providers.Store(work, startProvider(ts, work))
		return
	}
	running, _ := providers.Load(work)
	p := running.(*provider)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch args[0] {
	case "login":
		p.writeLogin(ts, args[1], slices.Contains(args, "expired"))
	case "seed":
		_, refresh, _ := p.issue("auth.example.test", "user", 0)
		ts.Setenv(args[1], refresh)
	case "revoke":
		clear(p.access)
	case "challenge":
		p.challenge.Store(true)
	case "slow":
		var err error
		p.delay, err = time.ParseDuration(args[1])
		ts.Check(err)
	default:
		ts.Fatalf("unknown: subscription %s", args[0])
	}
}

var providers sync.Map // by $WORK

type provider struct {
	log    string
	models *modelServer

	mu              sync.Mutex
	access, refresh map[string]string // the account of each token that is good
	delay           time.Duration
	challenge       atomic.Bool
}

func startProvider(ts *testscript.TestScript, work string) *provider {
	hosts := []string{
		"platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com", "api.openai.com", "auth.example.test",
		"api.example.test", "paste.example.test",
	}
	p := &provider{
		log: work + "/subscription.log", models: &modelServer{log: work + "/models.log", bodies: work + "/models.bodies"},
		access: map[string]string{}, refresh: map[string]string{},
	}
	appendLine(p.log, "")
	standIn(ts, "subscription", p, hosts)
	return p
}

// issue returns new tokens in the shapes that a host uses. The caller holds the lock.
func (p *provider) issue(host, account string, life time.Duration) (access, refresh, id string) {
	random := func() string { return "r3alT0k" + rand.Text() + rand.Text() + rand.Text()[:5] }
	signed := func() string {
		encode := func(o object) string { return base64.RawURLEncoding.EncodeToString([]byte(marshal(o))) }
		return encode(object{"alg": "RS256"}) + "." + encode(object{
			"sub": account, "email": account + "@example.test", "exp": time.Now().Add(life).Unix(), "session_id": "r3alT0k-session",
			"https://api.openai.com/auth": object{
				"chatgpt_plan_type": "pro", "chatgpt_account_id": "account-" + account, "chatgpt_user_id": account,
			},
		}) + "." + random()
	}
	access, refresh, id = random(), random(), signed()
	switch host {
	case "platform.claude.com":
		access, refresh, id = "sk-ant-oat01-"+access, "sk-ant-ort01-"+refresh, ""
	case "auth.openai.com":
		access = signed()
	}
	p.refresh[refresh], p.access[id] = account, account
	if life > 0 {
		p.access[access] = account
	}
	delete(p.access, "")
	return access, refresh, id
}

const claudeScope = "user:inference user:profile"

func (p *provider) writeLogin(ts *testscript.TestScript, agent string, expired bool) {
	life := time.Hour
	if expired {
		life = -time.Hour
	}
	access, refresh, id := p.issue(map[string]string{"claude": "platform.claude.com", "codex": "auth.openai.com"}[agent], "user", life)
	path, content := "/.codex/auth.json", object{
		"auth_mode": "chatgpt", "OPENAI_API_KEY": nil, "last_refresh": time.Now().Add(life - time.Hour).UTC(),
		"another": "r3alT0k-and-kept",
		"tokens":  object{"id_token": id, "access_token": access, "refresh_token": refresh, "account_id": "account-user"},
	}
	if agent == "claude" {
		path, content = "/.claude/.credentials.json", object{"another": "r3alT0k-and-kept", "claudeAiOauth": object{
			"accessToken": access, "refreshToken": refresh, "expiresAt": time.Now().Add(life).UnixMilli(),
			"scopes": strings.Fields(claudeScope), "subscriptionType": "max",
		}}
	}
	ts.Check(home.WriteFile(ts.Getenv("HOME")+path, []byte(marshal(content))))
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/token") {
		p.serveTokens(w, r)
		return
	}
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	p.mu.Lock()
	account := p.access[token]
	p.mu.Unlock()
	appendLine(p.log, fmt.Sprintf("%s %s%s as %s", r.Method, r.Host, r.URL.Path, cmp.Or(account, r.Header.Get("X-Api-Key"), "nobody")))
	switch {
	case account == "":
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		writeObject(w, object{"type": "error", "error": object{"type": "authentication_error", "message": "OAuth token has expired."}})
	case r.Host == "api.example.test":
		fmt.Fprintf(w, "hello %s, you sent %s\n", account, token)
	case r.URL.Path == "/backend-api/wham/accounts/check":
		writeObject(w, object{
			"accounts": []object{
				{
					"id": "account-" + account, "workspace_backend_origin": "https://chatgpt.com",
					"account_routing_override": "NO_CONSTRAINT",
				},
			},
		})
	default:
		p.models.ServeHTTP(w, r)
	}
}

// serveTokens takes any code for the name of an account. It compresses its answers, asked or not.
func (p *provider) serveTokens(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fields := map[string]string{}
	if form, _ := url.ParseQuery(string(body)); json.Unmarshal(body, &fields) != nil {
		for name := range form {
			fields[name] = cmp.Or(fields[name], form.Get(name))
		}
	}
	if p.challenge.Swap(false) {
		w.Header().Set("Cf-Mitigated", "challenge")
		http.Error(w, "<html><title>Just a moment...</title></html>", http.StatusForbidden)
		return
	}
	p.mu.Lock()
	grant, delay := fields["grant_type"], p.delay
	account := cmp.Or(p.refresh[fields["refresh_token"]], p.access[fields["subject_token"]], fields["code"])
	delete(p.refresh, fields["refresh_token"])
	access, refresh, id := p.issue(r.Host, account, time.Hour)
	p.mu.Unlock()
	appendLine(p.log, fmt.Sprintf("%s at %s for %s", grant, r.Host, cmp.Or(account, "nobody")))
	time.Sleep(delay)

	answer := object{
		"access_token": access, "refresh_token": refresh, "id_token": id, "token_type": "Bearer", "expires_in": 3600,
		"scope": cmp.Or(fields["scope"], claudeScope),
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Encoding", "gzip")
	if account == "" {
		w.WriteHeader(http.StatusBadRequest)
		answer = object{"error": "invalid_grant"}
	} else if fields["subject_token"] != "" {
		answer = object{"access_token": access}
	}
	zipped := gzip.NewWriter(w)
	defer zipped.Close()
	io.WriteString(zipped, marshal(answer))
}
