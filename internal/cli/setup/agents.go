package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostpath"
	"verbot/swap"
)

// A modelClient is a coding agent, and the variables that it takes its key and its gateway from.
type modelClient struct {
	name, title, preset, hosts, gateway string
	keys                                []apiKey
}

type apiKey struct{ variable, options string }

var modelClients = []modelClient{
	{"claude", "Claude Code", "claude", "api.anthropic.com", "ANTHROPIC_BASE_URL",
		[]apiKey{{"ANTHROPIC_API_KEY", " header=X-Api-Key"}, {"ANTHROPIC_AUTH_TOKEN", ""}, {"CLAUDE_CODE_OAUTH_TOKEN", ""}}},
	{"codex", "Codex", "codex", "api.openai.com,chatgpt.com", "OPENAI_BASE_URL", []apiKey{{"OPENAI_API_KEY", ""}, {"CODEX_API_KEY", ""}}},
	{"gemini", "Gemini", "gemini", "generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL",
		[]apiKey{{"GEMINI_API_KEY", " header=X-Goog-Api-Key"}}},
}

func (s *survey) agents() {
	for _, c := range modelClients {
		o := Offer{ID: c.name, About: c.title, Ticked: true, Lines: []string{"use " + c.preset + " read-only"}}
		if address := os.Getenv(c.gateway); address != "" {
			switch gateway, ok := placeOf(address); {
			case !ok || gateway.trimmed || !gateway.hasPlainPath():
				s.note("$%s is left out, and the keys for it, since it is not a plain URL; see docs/agents.md", c.gateway)
				c.keys = nil
			case !strings.HasPrefix(c.hosts+",", gateway.name()+","):
				o.About, c.hosts = o.About+" through "+gateway.name(), gateway.String()
				o.Lines = append(o.Lines, gateway.allow("model"), "set env "+c.gateway)
			}
		}
		login := agentlogin.Named(c.name)
		found := s.host.LookPath(c.name) != "" || login != nil && hostpath.Exists(login.HostFolder())
		if login != nil && login.SignIn != nil && !s.isSignedIn(login) {
			o.Next = "sign in with verbot login " + c.name
		}
		for _, key := range c.keys {
			if os.Getenv(key.variable) != "" {
				o.Next = ""
				found, o.About = true, o.About+", with $"+key.variable
				o.Lines = append(o.Lines, fmt.Sprintf("credential %s token hosts=%s%s from=env:%s optional",
					s.credential(key.variable), c.hosts, key.options, key.variable))
			}
		}
		if found {
			s.offer(o)
		}
	}
}

// isSignedIn reports whether an agent has a login that verbot can read. Codex's keyring is not such a place.
func (s *survey) isSignedIn(agent *agentlogin.Agent) bool {
	_, err := agent.Store(oauth.NewStore(s.loader.Dirs.State), &s.host).Load(context.Background())
	return !errors.Is(err, swap.ErrAbsent)
}
