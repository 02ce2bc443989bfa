package agent

import "maps"

var codex = agent{
	folder: ".codex", variable: "CODEX_HOME",
	files:     []string{".codex/*.md", ".codex/rules", ".codex/prompts", ".codex/agents", ".codex/skills", ".agents/skills"},
	documents: []document{{".codex/config.toml", codexConfig}},
}

func codexConfig(t *settingsCopier, label string, config table) table {
	servers, others := t.adaptServers(label, child(config, "mcp_servers"), codexServer)
	maps.Copy(others, servers)
	// A workspace has no keyring, and the plugins' files are not copied.
	drop(config, "mcp_servers", "cli_auth_credentials_store", "mcp_oauth_credentials_store", "plugins", "marketplaces")
	put(config, "projects", pick(child(config, "projects"), t.Project))
	t.dropVariables(child(child(config, "shell_environment_policy"), "set"))
	t.removeSecretsAndWarn(label, config)
	put(config, "mcp_servers", others)
	config["check_for_update_on_startup"] = false // the program is the host's, and read-only
	return config
}

func codexServer(s Server, _ table) table {
	entry := table{"url": s.URL}
	if s.Header != "" {
		entry["http_headers"] = table{s.Header: s.Value}
	}
	return entry
}
