package agentlogin

import (
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
)

// KeepsLoginInKeyring reports whether the agent on the host is set to keep its login where verbot does not look.
func (a *Agent) KeepsLoginInKeyring() bool {
	if a != &codex {
		return false
	}
	var config struct {
		Store string `toml:"cli_auth_credentials_store"`
	}
	content, err := os.ReadFile(filepath.Join(a.HostFolder(), "config.toml"))
	if err != nil || toml.Unmarshal(content, &config) != nil {
		return false
	}
	return config.Store == "keyring" || config.Store == "auto"
}
