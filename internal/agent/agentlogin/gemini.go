package agentlogin

import (
	"encoding/json"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

const codeAssistHost = "cloudcode-pa.googleapis.com"

// Gemini CLI has no command to sign in or out: it asks for a login when it starts without one.
var gemini = Agent{
	Name:     "gemini",
	TokenURL: "https://oauth2.googleapis.com/token",
	Hosts:    []Host{{codeAssistHost, []string{"GOOGLE_CLOUD_ACCESS_TOKEN"}}, {"oauth2.googleapis.com", nil}, {"www.googleapis.com", nil}},
	Folder:   ".gemini", HomeVariable: "GEMINI_CLI_HOME", File: "oauth_creds.json",
	SelectLogin: "GOOGLE_GENAI_USE_GCA=true", OtherLogins: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"},
	SharesHosts: true,
	Covers:      isForGemini, CoversText: "Gemini Code Assist and the account's name",
	read: readGemini, write: writeGemini,
}

// isForGemini keeps the login from the rest of Google's APIs. Its scope is cloud-platform, which opens all of Google Cloud.
func isForGemini(r *protocols.Request) bool {
	switch r.To.Host {
	case "oauth2.googleapis.com":
		return r.Path == "/token" || r.Path == "/tokeninfo"
	case "www.googleapis.com":
		return r.Path == "/oauth2/v2/userinfo"
	}
	return true
}

func readGemini(d document) (swap.TokenSet, error) {
	var login struct {
		Access  string  `json:"access_token"`
		Refresh string  `json:"refresh_token"`
		ID      string  `json:"id_token"`
		Scope   string  `json:"scope"`
		Expires float64 `json:"expiry_date"`
	}
	err := json.Unmarshal(d.encode(), &login)
	if err != nil || login.Access == "" {
		return swap.TokenSet{}, err
	}
	t := swap.TokenSet{
		Access: swap.NewSecret(login.Access), Refresh: swap.NewSecret(login.Refresh), ID: swap.NewSecret(login.ID), Scope: login.Scope,
	}
	if login.Expires != 0 {
		t.Expires = time.UnixMilli(int64(login.Expires))
	}
	return t, nil
}

func writeGemini(d document, t swap.TokenSet) {
	put(d, "access_token", t.Access.Reveal())
	put(d, "refresh_token", t.Refresh.Reveal())
	put(d, "id_token", t.ID.Reveal())
	put(d, "scope", t.Scope)
	put(d, "token_type", "Bearer")
	delete(d, "expiry_date")
	if !t.Expires.IsZero() {
		put(d, "expiry_date", t.Expires.UnixMilli())
	}
}
