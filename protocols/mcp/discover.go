package mcp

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

	"verbot/protocols/discovery"
	"verbot/swap/secrets"
)

// An agentConfig has the parts of Claude Code's, Codex's, Cursor's and VS Code's settings that name servers.
type agentConfig struct {
	Servers  map[string]agentServer `json:"mcpServers" toml:"mcp_servers"`
	InVSCode map[string]agentServer `json:"servers" toml:"-"`
	Projects map[string]agentConfig `json:"projects" toml:"-"`
}

type agentServer struct {
	URL             string            `json:"url" toml:"url"`
	Headers         map[string]string `json:"headers" toml:"http_headers"`
	HeaderVariables map[string]string `json:"-" toml:"env_http_headers"`
	TokenVariable   string            `json:"-" toml:"bearer_token_env_var"`
}

func discoverServers(f *discovery.Finder) {
	for _, path := range []string{
		filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), f.Home), ".claude.json"),
		filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), f.Home+"/.codex"), "config.toml"),
		filepath.Join(f.Home, ".cursor", "mcp.json"),
	} {
		eachAgentServer(f, f.DisplayPath(path), f.UserFile(path), func(name string, server agentServer, at discovery.Address) {
			offerServer(f, name, server, at)
		})
	}
	for _, file := range []string{".mcp.json", ".codex/config.toml", ".cursor/mcp.json", ".vscode/mcp.json"} {
		eachAgentServer(f, "the project's "+file, f.ProjectFile(f.Project, file), func(_ string, _ agentServer, at discovery.Address) {
			f.OfferFromProject("project-mcp:"+at.Name(),
				fmt.Sprintf("An MCP server in the project's %s, at %s%s, with no login", file, at.Name(), at.Path), serverRule(at))
		})
	}
}

// eachAgentServer visits the servers of a file that are at a plain URL.
func eachAgentServer(f *discovery.Finder, label, content string, visit func(name string, server agentServer, at discovery.Address)) {
	if strings.TrimSpace(content) == "" {
		return
	}
	var config agentConfig
	parse, format := json.Unmarshal, "JSON"
	if strings.HasSuffix(label, ".toml") {
		parse, format = toml.Unmarshal, "TOML"
	}
	if parse([]byte(content), &config) != nil {
		f.NoteMalformed(label, format)
		return
	}
	servers := map[string]agentServer{}
	for _, some := range []map[string]agentServer{config.Servers, config.InVSCode, config.Projects[f.Project].Servers} {
		maps.Copy(servers, some)
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		at, ok := discovery.ParseAddress(servers[name].URL)
		switch {
		case servers[name].URL == "": // a command may hold a secret, and on the host it would not be isolated
			f.Note("%s: MCP server %.40q is a program, and needs no rule to run inside the workspace; to give it a secret, see docs/mcp.md",
				label, name)
		case !ok || !at.HasPlainPath():
			f.Note("%s: MCP server %.40q is left out, since its URL is not plain, or may hold a secret", label, name)
		default:
			visit(name, servers[name], at)
		}
	}
}

func serverRule(at discovery.Address) string {
	return at.AllowRule(Name) + " on " + cmp.Or(at.Path, "/")
}

// offerServer offers one of the user's own servers.
func offerServer(f *discovery.Finder, name string, server agentServer, at discovery.Address) {
	if slices.ContainsFunc(f.Offers, func(o discovery.Offer) bool { return o.Lines[0] == serverRule(at) }) {
		return // two agents know it
	}
	address := at.Scheme + "://" + at.Name() + at.Path
	credential := f.CredentialName("mcp-" + name)
	o := discovery.Offer{ID: "mcp:" + name, About: fmt.Sprintf("MCP server %s, at %s", name, address), Ticked: true}
	line := fmt.Sprintf("credential %s mcp url=%s", credential, address)
	header, variable := server.tokenSource()
	if header != "" && !strings.EqualFold(header, "Authorization") {
		line += " header=" + f.Word(header)
	}
	switch {
	case variable != "":
		o.About += ", with $" + variable
		line += " from=env:" + f.Word(variable)
	case header != "":
		o.Next = "store its token with verbot keyring set " + credential
		line += " from=keyring:" + credential
	default:
		line = fmt.Sprintf("# If it needs verbot login %s: %s", credential, line)
	}
	o.Lines = []string{serverRule(at), line}
	if at.Trimmed {
		o.Caution = "its URL has a login or a query, which is not copied, and the server may act otherwise without it"
	}
	f.Offer(o)
}

// tokenSource returns the header that carries the server's token, and the variable that the token is in, if it is in one.
func (m agentServer) tokenSource() (header, variable string) {
	if m.TokenVariable != "" {
		return "Authorization", m.TokenVariable
	}
	for _, header := range slices.Concat(slices.Sorted(maps.Keys(m.HeaderVariables)), slices.Sorted(maps.Keys(m.Headers))) {
		if strings.EqualFold(header, "Authorization") || secrets.Named(header) {
			return header, cmp.Or(m.HeaderVariables[header], discovery.VariableIn(strings.TrimPrefix(m.Headers[header], "Bearer ")))
		}
	}
	return "", ""
}
