package agentlogin

import (
	"encoding/json"
	"time"

	"verbot/swap"
)

// storeInFile keeps Codex's login out of the keyring, where verbot does not look.
const storeInFile = `cli_auth_credentials_store="file"`

var codex = Agent{
	Name:     "codex",
	TokenURL: "https://auth.openai.com/oauth/token",
	Hosts:    []Host{{"chatgpt.com", []string{"CODEX_ACCESS_TOKEN"}}, {"api.openai.com", []string{"OPENAI_API_KEY", "CODEX_API_KEY"}}},
	SignIn:   []string{"-c", storeInFile, "login"}, SignOut: []string{"-c", storeInFile, "logout"},
	Folder: ".codex", FolderVariable: "CODEX_HOME", File: "auth.json",
	read: readCodex, write: writeCodex,
}

func readCodex(d document) (swap.TokenSet, error) {
	var login struct {
		Key    string `json:"OPENAI_API_KEY"`
		Mode   string `json:"auth_mode"`
		Tokens struct {
			ID      string `json:"id_token"`
			Access  string `json:"access_token"`
			Refresh string `json:"refresh_token"`
			Account string `json:"account_id"`
		} `json:"tokens"`
	}
	err := json.Unmarshal(d.encode(), &login)
	if err != nil || login.Key == "" && login.Tokens.Access == "" {
		return swap.TokenSet{}, err
	}
	return swap.TokenSet{
		Access: swap.NewSecret(login.Tokens.Access), Refresh: swap.NewSecret(login.Tokens.Refresh), ID: swap.NewSecret(login.Tokens.ID),
		Key: swap.NewSecret(login.Key), Notes: map[string]string{"auth_mode": login.Mode, "account_id": login.Tokens.Account},
	}, nil
}

func writeCodex(d document, t swap.TokenSet) {
	put(d, "OPENAI_API_KEY", t.Key.Reveal())
	d.setFromNotes(t, "auth_mode")
	if t.Access.Reveal() == "" {
		return
	}
	tokens := d.child("tokens")
	put(tokens, "id_token", t.ID.Reveal())
	put(tokens, "access_token", t.Access.Reveal())
	put(tokens, "refresh_token", t.Refresh.Reveal())
	tokens.setFromNotes(t, "account_id")
	d["tokens"] = tokens.encode()
	put(d, "last_refresh", time.Now().UTC().Format(time.RFC3339))
}
