package workspace

import (
	"context"
	"path"
	"time"

	"verbot/internal/agentlogin"
	"verbot/internal/protocols"
	"verbot/internal/swap"
)

// loginPatience is how long a keychain may hold up a start.
const loginPatience = 5 * time.Second

// loginSettings returns the files in which agents keep their logins, with placeholders in them. There is none for
// an agent that has no login on the host: it may have made one in the guest.
func (h *host) loginSettings(bare bool) (settings []clientSetting) {
	ctx, cancel := context.WithTimeout(context.Background(), loginPatience)
	defer cancel()
	p := h.current.Load()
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
		if keyHost := agent.Hosts[len(agent.Hosts)-1]; !c.IsFor(protocols.Endpoint{Host: keyHost.Name, Port: 443}) {
			placeholders.Key = swap.Secret{} // that host takes another account
		}
		if placeholders.Access.Reveal() == "" && placeholders.Key.Reveal() == "" {
			continue
		}
		setting := clientSetting{path: path.Join(agent.Folder, agent.File), content: agent.GuestFile(placeholders)}
		if bare { // the agent's own folder has the real login, which the proxy would refuse
			setting.suffix, setting.folderVariable = setting.path, agent.FolderVariable
		}
		settings = append(settings, setting)
	}
	return settings
}
