package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostpath"
	"verbot/protocols/discovery"
	"verbot/swap"
)

// A codingAgent is an agent, with the variables that it takes its key and its gateway from.
type codingAgent struct {
	name, title, preset, hosts, gateway string
	keys                                []apiKey
}

type apiKey struct{ variable, options string }

var codingAgents = []codingAgent{
	{"claude", "Claude Code", "claude", "api.anthropic.com", "ANTHROPIC_BASE_URL",
		[]apiKey{{"ANTHROPIC_API_KEY", " header=X-Api-Key"}, {"ANTHROPIC_AUTH_TOKEN", ""}, {"CLAUDE_CODE_OAUTH_TOKEN", ""}}},
	{"codex", "Codex", "codex", "api.openai.com,chatgpt.com", "OPENAI_BASE_URL", []apiKey{{"OPENAI_API_KEY", ""}, {"CODEX_API_KEY", ""}}},
	{"gemini", "Gemini", "gemini", "generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL",
		[]apiKey{{"GEMINI_API_KEY", " header=X-Goog-Api-Key"}}},
}

func discoverAgents(f *discovery.Finder) {
	for _, c := range codingAgents {
		o := discovery.Offer{ID: c.name, About: c.title, Ticked: true, Lines: []string{"use " + c.preset + " read-only"}}
		if address := os.Getenv(c.gateway); address != "" {
			gateway, ok := discovery.ParseAddress(address)
			switch {
			case !ok || gateway.Trimmed || !gateway.HasPlainPath():
				f.Note("$%s is left out, and the keys for it, since it is not a plain URL; see docs/agents.md", c.gateway)
				c.keys = nil
			case !strings.HasPrefix(c.hosts+",", gateway.Name()+","):
				o.About += " through " + gateway.Name()
				c.hosts = gateway.String()
				o.Lines = append(o.Lines, gateway.AllowRule(Name), "set env "+c.gateway)
			}
		}
		login := agentlogin.Named(c.name)
		found := f.Host.LookPath(c.name) != "" || login != nil && hostpath.Exists(login.HostFolder())
		if login != nil && login.SignIn != nil && !isSignedIn(f, login) {
			o.Next = "sign in with verbot login " + c.name
		}
		for _, key := range c.keys {
			if os.Getenv(key.variable) != "" {
				o.Next = ""
				found = true
				o.About += ", with $" + key.variable
				o.Lines = append(o.Lines, fmt.Sprintf("credential %s token hosts=%s%s from=env:%s optional",
					f.CredentialName(key.variable), c.hosts, key.options, key.variable))
			}
		}
		if found {
			f.Offer(o)
		}
	}
}

// isSignedIn reports whether an agent has a login that verbot can read. Codex's keyring is not such a place.
func isSignedIn(f *discovery.Finder, agent *agentlogin.Agent) bool {
	_, err := agent.Store(oauth.NewStore(f.StateDir), &f.Host).Load(context.Background())
	return !errors.Is(err, swap.ErrAbsent)
}
