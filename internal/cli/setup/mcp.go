package setup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"verbot/swap/secrets"
)

// An mcpConfig has the parts of Claude Code's, Codex's, Cursor's and VS Code's settings that name servers.
type mcpConfig struct {
	Servers  map[string]mcpServer `json:"mcpServers" toml:"mcp_servers"`
	InVSCode map[string]mcpServer `json:"servers" toml:"-"`
	Projects map[string]mcpConfig `json:"projects" toml:"-"`
}

type mcpServer struct {
	URL             string            `json:"url" toml:"url"`
	Headers         map[string]string `json:"headers" toml:"http_headers"`
	HeaderVariables map[string]string `json:"-" toml:"env_http_headers"`
	TokenVariable   string            `json:"-" toml:"bearer_token_env_var"`
}

func (s *survey) mcpServers() {
	for _, path := range []string{
		filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), s.home), ".claude.json"),
		filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), s.home+"/.codex"), "config.toml"),
		filepath.Join(s.home, ".cursor", "mcp.json"),
	} {
		s.eachServer(s.label(path), s.usersFile(path), s.offerServer)
	}
	for _, file := range []string{".mcp.json", ".codex/config.toml", ".cursor/mcp.json", ".vscode/mcp.json"} {
		s.eachServer("the project's "+file, s.projectsFile(s.project.Root, file), func(_ string, _ mcpServer, at place) {
			s.offerFromProject("project-mcp:"+at.name(),
				fmt.Sprintf("An MCP server in the project's %s, at %s%s, with no login", file, at.name(), at.path), mcpRule(at))
		})
	}
}

// eachServer visits the servers of a file that are at a plain URL.
func (s *survey) eachServer(label, content string, visit func(name string, server mcpServer, at place)) {
	if strings.TrimSpace(content) == "" {
		return
	}
	var config mcpConfig
	parse, format := json.Unmarshal, "JSON"
	if strings.HasSuffix(label, ".toml") {
		parse, format = toml.Unmarshal, "TOML"
	}
	if parse([]byte(content), &config) != nil {
		s.broken(label, format)
		return
	}
	servers := map[string]mcpServer{}
	for _, some := range []map[string]mcpServer{config.Servers, config.InVSCode, config.Projects[s.project.Root].Servers} {
		maps.Copy(servers, some)
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		switch at, ok := placeOf(servers[name].URL); {
		case servers[name].URL == "": // a command may hold a secret, and on the host it would not be isolated
			s.note("%s: MCP server %.40q is a program, and needs no rule to run inside the workspace; to give it a secret, see docs/mcp.md",
				label, name)
		case !ok || !at.hasPlainPath():
			s.note("%s: MCP server %.40q is left out, since its URL is not plain, or may hold a secret", label, name)
		default:
			visit(name, servers[name], at)
		}
	}
}

func mcpRule(at place) string { return at.allow("mcp") + " on " + cmp.Or(at.path, "/") }

// offerServer offers one of the user's own servers.
func (s *survey) offerServer(name string, server mcpServer, at place) {
	if slices.ContainsFunc(s.offers, func(o Offer) bool { return o.Lines[0] == mcpRule(at) }) {
		return // two agents know it
	}
	address, credential := at.scheme+"://"+at.name()+at.path, s.credential("mcp-"+name)
	o := Offer{ID: "mcp:" + name, About: fmt.Sprintf("MCP server %s, at %s", name, address), Ticked: true}
	line := fmt.Sprintf("credential %s mcp url=%s", credential, address)
	header, variable := server.login()
	if header != "" && !strings.EqualFold(header, "Authorization") {
		line += " header=" + word(header)
	}
	switch {
	case variable != "":
		o.About, line = o.About+", with $"+variable, line+" from=env:"+word(variable)
	case header != "":
		o.Next, line = "store its token with verbot keyring set "+credential, line+" from=keyring:"+credential
	default:
		line = fmt.Sprintf("# If it needs verbot login %s: %s", credential, line)
	}
	o.Lines = []string{mcpRule(at), line}
	if at.trimmed {
		o.Caution = "its URL has a login or a query, which is not copied, and the server may act otherwise without it"
	}
	s.offer(o)
}

// login returns the header that carries the server's token, and the variable that the token is in, if it is in one.
func (m mcpServer) login() (header, variable string) {
	if m.TokenVariable != "" {
		return "Authorization", m.TokenVariable
	}
	for _, header := range slices.Concat(slices.Sorted(maps.Keys(m.HeaderVariables)), slices.Sorted(maps.Keys(m.Headers))) {
		if strings.EqualFold(header, "Authorization") || secrets.Named(header) {
			return header, cmp.Or(m.HeaderVariables[header], variableIn(strings.TrimPrefix(m.Headers[header], "Bearer ")))
		}
	}
	return "", ""
}
