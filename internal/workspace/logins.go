package workspace

import (
	"context"
	"os"
	"path"
	"slices"
	"time"

	"verbot/internal/agent/agentlogin"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// keychainTimeout is how long a keychain may delay a start.
const keychainTimeout = 5 * time.Second

// loginSettings returns the files in which agents keep their logins, with placeholders in them. There is none for
// an agent that has no login on the host: it may have made one in the guest.
func (p *activePolicy) loginSettings(bare bool) (settings []spec.ClientSetting) {
	ctx, cancel := context.WithTimeout(context.Background(), keychainTimeout)
	defer cancel()
	for _, c := range p.Credentials {
		signIn, ok := c.Source.(*swap.SignIn)
		if !ok {
			continue
		}
		store, ok := signIn.Shared.(*agentlogin.Store)
		if !ok {
			continue
		}
		placeholders, ok := p.credentials.SharedLogin(ctx, c.Name)
		if !ok {
			continue
		}
		agent := store.Agent
		keyHost := agent.Hosts[len(agent.Hosts)-1]
		if !c.IsFor(protocols.Endpoint{Host: keyHost.Name, Port: 443}) {
			placeholders.Key = swap.Secret{} // that host takes another account
		}
		if placeholders.Access.Reveal() == "" && placeholders.Key.Reveal() == "" {
			continue
		}
		setting := spec.ClientSetting{Path: path.Join(agent.Folder, agent.File), Content: agent.GuestFile(placeholders)}
		if bare { // the agent's own folder has the real login, which the proxy would refuse
			setting.Suffix, setting.FolderVariable = setting.Path, agent.FolderVariable
		}
		if bare && agent.HomeVariable != "" {
			setting.Suffix = path.Join(agent.Folder, setting.Path)
			setting.HomeVariable = agent.HomeVariable
		}
		if agent.SelectLogin != "" && !slices.ContainsFunc(agent.OtherLogins, p.givesVariable) {
			setting.Env = []string{agent.SelectLogin}
		}
		settings = append(settings, setting)
	}
	return settings
}

// givesVariable reports whether the guest gets a variable, by set env or as a credential's placeholder.
func (p *activePolicy) givesVariable(name string) bool {
	if slices.Contains(p.PassEnv, name) && os.Getenv(name) != "" {
		return true
	}
	return slices.ContainsFunc(p.Credentials, func(c swap.Credential) bool {
		placeholder, _ := p.credentials.Placeholder(c.Name)
		return c.Env == name && placeholder != ""
	})
}
