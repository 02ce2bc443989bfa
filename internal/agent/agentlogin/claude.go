package agentlogin

import (
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

var claude = Agent{
	Name:     "claude",
	TokenURL: "https://platform.claude.com/v1/oauth/token",
	Hosts:    []Host{{"api.anthropic.com", []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}}},
	SignIn:   []string{"auth", "login"}, SignOut: []string{"auth", "logout"},
	Folder: ".claude", FolderVariable: "CLAUDE_CONFIG_DIR", File: ".credentials.json",
	Covers: createsNoKey, CoversText: "requests that create no API key",
	read: readClaude, write: writeClaude, keychain: true,
	refreshLock: ".oauth_refresh.lock", writeLock: ".storage-write.lock",
}

// createsNoKey rejects the call whose response would be a real API key.
func createsNoKey(r *protocols.Request) bool {
	path, err := url.PathUnescape(r.Path)
	return err == nil && !strings.Contains(strings.ToLower(path), "create_api_key")
}

const claudeMember = "claudeAiOauth"

func readClaude(d document) (swap.TokenSet, error) {
	var login struct {
		AccessToken, RefreshToken        string
		ExpiresAt, RefreshTokenExpiresAt float64
		Scopes                           []string
		SubscriptionType, RateLimitTier  string
		ClientID                         string
	}
	err := json.Unmarshal(d.child(claudeMember).encode(), &login)
	if err != nil || login.AccessToken == "" {
		return swap.TokenSet{}, err
	}
	at := func(milliseconds float64) time.Time {
		if milliseconds == 0 {
			return time.Time{}
		}
		return time.UnixMilli(int64(milliseconds))
	}
	return swap.TokenSet{
		Access: swap.NewSecret(login.AccessToken), Refresh: swap.NewSecret(login.RefreshToken),
		Expires: at(login.ExpiresAt), RefreshExpires: at(login.RefreshTokenExpiresAt), Scope: strings.Join(login.Scopes, " "),
		Notes: map[string]string{
			"subscriptionType": login.SubscriptionType, "rateLimitTier": login.RateLimitTier, "clientId": login.ClientID,
		},
	}, nil
}

func writeClaude(d document, t swap.TokenSet) {
	login := d.child(claudeMember)
	put(login, "accessToken", t.Access.Reveal())
	put(login, "refreshToken", t.Refresh.Reveal())
	for name, end := range map[string]time.Time{"expiresAt": t.Expires, "refreshTokenExpiresAt": t.RefreshExpires} {
		delete(login, name)
		if !end.IsZero() {
			put(login, name, end.UnixMilli())
		}
	}
	if t.Scope != "" {
		login["scopes"], _ = json.Marshal(strings.Fields(t.Scope)) // strings always marshal
	}
	login.setFromNotes(t, "subscriptionType", "rateLimitTier", "clientId")
	d[claudeMember] = login.encode()
}
