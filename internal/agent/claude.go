package agent

import (
	"maps"
	"strings"

	"verbot/internal/host/hostpath"
	"verbot/protocols"
)

var claude = agent{
	folder: ".claude", variable: "CLAUDE_CONFIG_DIR",
	files: []string{
		".claude/*.md", ".claude/keybindings.json", ".claude/statusline*", ".claude/rules", ".claude/commands", ".claude/agents",
		".claude/output-styles", ".claude/hooks", ".claude/skills",
	},
	documents: []document{{".claude/settings.json", claudeSettings}, {".claude.json", claudeState}},
	// A refused update would show on the screen, and the marketplace is fetched over SSH, which no rule can tell from the user's own.
	env: []string{"DISABLE_AUTOUPDATER=1", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1"},
}

// dismissedPromptKey matches the flags by which Claude Code remembers that it has asked or shown something. Each release adds some.
var dismissedPromptKey = protocols.LazyRegexp(`^has[A-Z]|(Seen|Shown|Dismissed|Accepted|Acknowledged|Complete|Completed)$`)

func claudeSettings(t *settingsCopier, label string, settings table) table {
	// The helpers print secrets on the host, and the plugins' files are not copied.
	drop(settings, "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper", "enabledPlugins",
		"extraKnownMarketplaces", "pluginConfigs")
	t.dropVariables(child(settings, "env"))
	t.removeSecretsAndWarn(label, settings)
	return settings
}

// claudeState picks the harmless keys from a file that also has credentials, and the history of every project.
func claudeState(t *settingsCopier, label string, userSettings table) table {
	state := pick(userSettings, "theme", "editorMode", "verbose", "autoCompactEnabled", "preferredNotifChannel", "diffTool",
		"lastOnboardingVersion", "lastReleaseNotesSeen")
	for key, value := range userSettings {
		if value == true && dismissedPromptKey().MatchString(key) {
			state[key] = true
		}
	}
	projects := child(userSettings, "projects")
	project := pick(child(projects, t.Project), "allowedTools", "enabledMcpjsonServers", "disabledMcpjsonServers", "disabledMcpServers",
		"hasCompletedProjectOnboarding", "hasClaudeMdExternalIncludesApproved", "hasClaudeMdExternalIncludesWarningShown")
	t.removeSecretsAndWarn(label, state)
	t.removeSecretsAndWarn(label, project)
	for dir := range projects {
		if child(projects, dir)["hasTrustDialogAccepted"] == true && hostpath.Within(t.Project, dir) {
			project["hasTrustDialogAccepted"] = true
		}
	}
	state["hasCompletedOnboarding"] = true
	if key := t.Env["ANTHROPIC_API_KEY"]; key != "" { // it asks before it uses a key, which it knows by its end
		state["customApiKeyResponses"] = table{"approved": []any{key[max(len(key)-20, 0):]}}
	}

	servers, others := t.adaptServers(label, child(userSettings, "mcpServers"), claudeServer)
	local, notLocal := t.adaptServers(label, child(child(projects, t.Project), "mcpServers"), claudeServer)
	maps.DeleteFunc(others, func(name string, _ any) bool { return notLocal[name] == nil })
	put(state, "mcpServers", merge(nil, others, servers))
	put(project, "mcpServers", local)
	if len(project) > 0 {
		state["projects"] = table{t.Project: project}
	}
	return state
}

func claudeServer(s Server, userSettings table) table {
	entry := table{"type": "http", "url": s.URL}
	address, _ := userSettings["url"].(string)
	if userSettings["type"] == "sse" && normalizeURL(address) == normalizeURL(s.URL) || strings.HasSuffix(normalizeURL(s.URL), "/sse") {
		entry["type"] = "sse"
	}
	if s.Header != "" {
		entry["headers"] = table{s.Header: s.Value}
	}
	return entry
}
