package agent

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type memoryHome map[string]string

func (h memoryHome) ReadHome(name string) ([]byte, error) {
	if content, ok := h[name]; ok {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

func (h memoryHome) WriteHome(name string, content []byte) error {
	h[name] = string(content)
	return nil
}

func (h memoryHome) RemoveHome(name string) error {
	delete(h, name)
	return nil
}

func (h memoryHome) String() string { return strings.Join(slices.Collect(maps.Values(h)), "\n") }

// hostWith returns a host that has some files, and holds the secret "held-by-verbot".
func hostWith(t *testing.T, files map[string]string) Host {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		if path := filepath.Join(home, name); err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
			if err == nil {
				err = os.WriteFile(path, []byte(content), 0o600)
			}
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	const placeholder = "vbt_Qm3xT7pLw2RkV9cYh5Nd9kTz"
	return Host{
		Home: home, Project: "/src/shop", Getenv: func(string) string { return "" }, Exposes: func(string) bool { return false },
		Placeholders: []string{placeholder}, Scrub: strings.NewReplacer("held-by-verbot", placeholder).Replace,
	}
}

func TestNoSecretIsCopied(t *testing.T) {
	const random = "9fK2mQ7xLp4Zr8Vb3Nc6"
	server := func(fields string) string { return `{"mcpServers": {"s": {` + fields + `}}}` }
	for _, c := range []struct{ file, content, secret string }{
		{".claude/settings.json", `{"env": {"DB_PASSWORD": "plain"}}`, "plain"},
		{".claude/settings.json", `{"env": {"PGPASSWORD": 123456}}`, "123456"},
		{".claude/settings.json", `{"env": {"SERVICE": "@"}}`, random},
		{".claude/settings.json", `{"env": {"DB": "postgres://app:plain@db.example.com/app"}}`, "plain"},
		{".claude/settings.json", `{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: plain"}}`, "plain"},
		{".claude/settings.json", `{"permissions": {"allow": ["Bash(curl -H 'Authorization: Bearer @':*)"]}}`, random},
		{".claude/settings.json", `{"permissions": {"allow": ["Bash(PGPASSWORD=plain psql:*)"]}}`, "plain"},
		{".claude/settings.json", `{"permissions": {"allow": ["Bash(curl -u me:plain https://example.com)"]}}`, "plain"},
		{".claude/settings.json", `{"hooks": {"Stop": [{"hooks": [{"command": "curl https://hooks.example.com/T1/@"}]}]}}`, random},
		{".claude/settings.json", `{"ghp_@@": 1}`, random},
		{".claude.json", server(`"url": "https://mcp.example.com/@/mcp"`), random},
		{".claude.json", server(`"url": "https://mcp.example.com/mcp?apiKey=plain"`), "plain"},
		{".claude.json", server(`"url": "https://plain@mcp.example.com/mcp"`), "plain"},
		{".claude.json", server(`"url": "https://mcp.example.com/mcp", "headers": {"X-Team": "plain"}`), "plain"},
		{".claude.json", server(`"url": "https://mcp.example.com/mcp", "headers": {"Authorization": "Bearer ${T:-plain}"}`), "plain"},
		{".claude.json", server(`"url": "https://mcp.example.com/mcp", "oauth": {"clientSecret": "plain"}`), "plain"},
		{".claude.json", server(`"command": "s", "args": ["--api-key", "plain"]`), "plain"},
		{".claude.json", server(`"command": "s", "args": ["--header", "Authorization: Bearer plain"]`), "plain"},
		{".claude.json", server(`"command": "docker", "args": ["-e", "TOKEN=plain"]`), "plain"},
		{".claude.json", server(`"command": "sh", "args": ["-c", "cd /srv && TOKEN=plain server"]`), "plain"},
		{".codex/config.toml", "[model_providers.p]\nexperimental_bearer_token = 'plain'", "plain"},
		{".codex/config.toml", "[otel.exporter.otlp-http.headers]\nx-team = '@'", random},
		{".codex/config.toml", "[mcp_servers.s]\ncommand = 's'\nenv = { ID = '123e4567-e89b-12d3-a456-426614174000' }", "123e4567"},
		{".codex/AGENTS.md", "Use held-by-verbot.", "held-by-verbot"},
		{".claude/CLAUDE.md", "Log in with `API_KEY=@`.", random},
		{".claude/skills/s/.env", "A=plain", "plain"},
		{".claude/skills/s/k", "-----BEGIN PRIVATE KEY-----\nplain", "plain"},
		{".claude/skills/s/data", "\x00\x00\x00held-by-verbot", "held-by-verbot"},
	} {
		content := strings.NewReplacer("@d", "@d", "@m", "@m", "@", random).Replace(c.content)
		home := memoryHome{}
		name, _, _ := strings.Cut(strings.TrimSuffix(c.file[1:], ".json"), "/")
		warnings := hostWith(t, map[string]string{c.file: content}).CopySettings(name, home)
		if len(warnings) != 1 || strings.Contains(home.String()+warnings[0], c.secret) {
			t.Errorf("%s\nwarnings: %q\nhome: %s", content, warnings, home)
		}
	}
}

func TestWhatIsNoSecretIsKept(t *testing.T) {
	h := hostWith(t, map[string]string{
		".claude/CLAUDE.md": "token = os.environ['TOKEN']\nSend `Authorization: Bearer $TOKEN`. The password: never commit it.",
		".claude/settings.json": `{"includeCoAuthoredBy": false, "env": {"MAX_THINKING_TOKENS": "31999",
			"SKIP_AUTH": "1", "GH_TOKEN": "held-by-verbot",
			"MODEL": "claude-sonnet-4-5-20250929"}, "permissions": {"deny": ["Read(./secrets/**)",
				"Bash(gh auth token:*)", "Bash(cat .token:*)"]}}`,
		".claude.json": `{"mcpServers": {"files": {"command": "npx", "args": ["-y",
			"@modelcontextprotocol/server-filesystem", "--no-auth", "--port", "80"]},
			"web": {"url": "https://mcp.example.com/mcp?tools=a,b",
				"headers": {"Authorization": "Bearer ${WEB_TOKEN}", "Accept": "text/plain"}}}}`,
		".codex/config.toml": "model_auto_compact_token_limit = 9000\n[model_providers.p]\nenv_key = 'P_KEY'\n" +
			"env_http_headers = { X-Key = 'P_KEY' }",
	})
	home := memoryHome{}
	if warnings := append(h.CopySettings("claude", home), h.CopySettings("codex", home)...); warnings != nil {
		t.Errorf("warnings: %q", warnings)
	}
	for file, want := range map[string]string{
		".claude/CLAUDE.md": "os.environ", ".claude/settings.json": h.Placeholders[0], ".claude.json": "${WEB_TOKEN}",
		".codex/config.toml": "= 9000",
	} {
		if !strings.Contains(home[file], want) {
			t.Errorf("%s lacks %s:\n%s", file, want, home[file])
		}
	}
}

func TestLoginsAndOtherProjectsStayBehind(t *testing.T) {
	h := hostWith(t, map[string]string{
		".claude/.credentials.json": "private", ".claude/history.jsonl": "private", ".codex/auth.json": "private",
		".claude.json": `{"customApiKeyResponses": {"approved": ["private"]}, "projects": {"/src/private": ` +
			`{"hasTrustDialogAccepted": true}}}`,
		".codex/config.toml": "[projects.'/src/private']\ntrust_level = 'trusted'",
	})
	home := memoryHome{}
	h.CopySettings("claude", home)
	h.CopySettings("codex", home)
	all := home.String()
	if strings.Contains(all, "private") || strings.Contains(all, "Trust") || !strings.Contains(all, "hasCompletedOnboarding") {
		t.Error(all)
	}
}

func TestBrokenFilesLoseNothing(t *testing.T) {
	const name = ".claude/settings.json"
	home := memoryHome{}
	hostWith(t, map[string]string{name: `{"model": "first"}`}).CopySettings("claude", home)
	warnings := hostWith(t, map[string]string{name: `{"model": `}).CopySettings("claude", home)
	if len(warnings) != 1 || !strings.Contains(home[name], "first") {
		t.Errorf("warnings: %q, settings: %s", warnings, home[name])
	}
	for _, saved := range []string{"{", "[]", strings.Repeat(`{"a":`, 99) + "1" + strings.Repeat("}", 99)} {
		home[name] = saved
		warnings := hostWith(t, map[string]string{name: `{"model": "second"}`}).CopySettings("claude", home)
		if len(warnings) != 1 || home[name] != saved {
			t.Errorf("warnings: %q, settings: %s", warnings, home[name])
		}
	}
}

func TestRemovingAFileStartsAfresh(t *testing.T) {
	const name = ".claude/CLAUDE.md"
	h, home := hostWith(t, map[string]string{name: "Be brief."}), memoryHome{}
	h.CopySettings("claude", home)
	home[name] = "Mine."
	warnings := h.CopySettings("claude", home)
	if warnings != nil || home[name] != "Mine." {
		t.Errorf("warnings: %q, file: %q", warnings, home[name])
	}
	delete(home, name)
	if warnings := h.CopySettings("claude", home); warnings != nil || home[name] != "Be brief." {
		t.Errorf("warnings: %q, file: %q", warnings, home[name])
	}
}

func TestAServerGoesWithItsCredential(t *testing.T) {
	h, home := hostWith(t, nil), memoryHome{}
	h.Servers = []Server{{"issues", "https://mcp.example.com/mcp", "Authorization", "Bearer vbt-mcp_1"}}
	h.CopySettings("codex", home)
	if !strings.Contains(home[".codex/config.toml"], "Bearer vbt-mcp_1") {
		t.Fatal(home)
	}
	home[".codex/config.toml"] += "[mcp_servers.own]\ncommand = 'own'\n"
	h.Servers = nil
	h.CopySettings("codex", home)
	if strings.Contains(home.String(), "issues") || !strings.Contains(home[".codex/config.toml"], "'own'") {
		t.Error(home)
	}
}

func TestRecordFormat1(t *testing.T) {
	stored, err := os.ReadFile("../../testdata/formats/agent-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	home := memoryHome{
		".claude/" + recordName: string(stored), ".claude/CLAUDE.md": "Be brief.\n", ".claude/settings.json": `{"model": "first"}`,
	}
	hostWith(t, map[string]string{".claude/CLAUDE.md": "Be kind.\n", ".claude/settings.json": `{"model": "second"}`}).CopySettings("claude",
		home)
	if home[".claude/CLAUDE.md"] != "Be kind.\n" || !strings.Contains(home[".claude/settings.json"], "second") {
		t.Error(home)
	}
}
