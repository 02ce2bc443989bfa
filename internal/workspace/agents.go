package workspace

import (
	"os"
	"slices"
	"strings"

	"verbot/internal/agent"
	"verbot/internal/host/hostpath"
)

// bringAgentSettings gives the guest's home the user's settings for the agents that the policy names. It is
// done before the first command, when no agent is at work on the same files.
func (s *supervisor) bringAgentSettings() {
	p := s.current.Load()
	if len(p.Agents) == 0 {
		return
	}
	h := agent.Host{
		Home: s.UserHome, Project: s.Project.Root, Getenv: os.Getenv, Shows: s.layout.shows, Scrub: s.vault.Scrub,
		GuestWritten: s.layout.writable,
		Private:      append(secretFiles(p.Policy), hostpath.Real(s.Dirs.Config), hostpath.Real(s.Dirs.State)),
		Servers:      agent.ServersOf(p.Config, p.credentials), Env: map[string]string{},
	}
	for _, entry := range slices.Concat(trustEnv(guestCA, guestBundle), p.credentials.Env()) {
		name, value, _ := strings.Cut(entry, "=")
		h.Env[name] = value
	}
	for _, c := range p.Credentials {
		if placeholder, _ := p.credentials.Placeholder(c.Name); placeholder != "" {
			h.Placeholders = append(h.Placeholders, placeholder)
		}
	}
	for _, name := range p.Agents {
		for _, warning := range h.Bring(name, s.guest) {
			s.say("warning: %s", s.vault.Scrub(warning))
		}
	}
}
