package policy

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/agent/mcphost"
	"verbot/internal/agent/mcppins"
	"verbot/internal/host/hostpath"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/swap"
)

// An MCPServer is one that a credential names.
type MCPServer struct {
	// Name is the credential's, and URL is where the guest reaches the server.
	Name, URL string
	// Env is the guest's variable for the placeholder, and Header is where that goes if not in Authorization.
	// Env is empty where verbot attaches the token, so that the guest sends none.
	Env, Header string
	// Login says that its tokens come from verbot login. Scopes and ClientID are as the policy gives them, if it does.
	Login    bool
	Scopes   []string
	ClientID string
	// Program is set for a server that runs on the host.
	Program *mcphost.Program
}

// RememberMCP gives the policy what a running workspace knows of its servers. It is called before the policy is put to use.
func (p *Policy) RememberMCP(sessions *mcp.Sessions, pins mcp.Pins) {
	p.mcp.Sessions, p.mcp.Pins = sessions, pins
}

// mcpRule completes a rule of the protocol, and tells the decoder where it allows something.
func (p *parser) mcpRule(r *firewall.Rule, at position) {
	for _, verb := range r.Verbs {
		item := verb.String()
		if glob := mcp.Synonym(item, r.Verdict == firewall.Allow); glob != "" {
			r.Verbs = append(r.Verbs, firewall.NewPattern(glob))
		}
		if hint := didYouMean(item, append(slices.Clone(modes), "destructive")...); hint != "" && !strings.Contains(r.Text, Quote(item)) {
			p.warn(problem(at, "%s is taken for the name of a tool%s", item, hint))
		}
	}
	d := &p.policy.mcp
	if d.Pins == nil {
		d.Pins = mcppins.Open(p.Dirs, p.Workspace, func(string) {})
		d.Named = p.policy.namesMCP
	}
	if r.Verdict == firewall.Allow && !p.inBase {
		p.policy.mcpRules = append(p.policy.mcpRules, *r)
	}
}

func (p *Policy) namesMCP(to protocols.Endpoint, path string) bool {
	return slices.ContainsFunc(p.mcpRules, func(r firewall.Rule) bool {
		return r.Host.Matches(to) && r.Ports.Has(to.Port) && (r.On.String() == "" || r.On.Matches(path))
	})
}

func (p *parser) mcpCredential(c *draft, at position) (err *Problem) {
	server := MCPServer{Name: c.Name, URL: c.own["url"].text}
	if _, isProgram := c.own["command"]; isProgram == (server.URL != "") {
		return problem(at, `credential %s needs either url=https://HOST/PATH, or command="COMMAND" for a server that runs on the host`, c.Name)
	} else if isProgram {
		if server.Program, err = p.mcpProgram(c, at); err != nil {
			return err
		}
		server.URL = "https://" + server.Program.Host + mcphost.Path
		c.found = "runs on the host; the guest reaches it at " + server.URL
	}
	place, err := parseMCPURL(c, server.URL, at)
	if err != nil {
		return err
	}
	if server.Program != nil {
		place.Program = server.Program.Command
	} else if secrets, given := c.own["secrets"]; given {
		return problem(secrets.at, "secrets= goes with command=; a server at a URL takes one token, from from=")
	}
	server.Scopes = strings.FieldsFunc(c.own["scopes"].text, func(r rune) bool { return r == ',' || r == ' ' })
	server.ClientID, server.Login, server.Header = c.own["client-id"].text, c.Source == nil, c.Header
	if server.Login {
		c.Source = p.loginSource(server)
	} else if len(server.Scopes) > 0 || server.ClientID != "" {
		return problem(at, "scopes= and client-id= are for verbot login, which is used only with url= and no from=")
	}
	if err := p.mcpVariable(c, at); err != nil {
		return err
	}
	server.Env = c.Env
	c.Shape, _ = swap.ParseShape("vbt-mcp_{alnum:32}") // which is one
	decoder := &p.policy.mcp
	c.Covers = func(r *protocols.Request) bool { return decoder.Reaches(r, place) }
	c.CoversText, _, _ = strings.Cut(server.URL, "?")
	decoder.Servers, p.policy.MCPServers = append(decoder.Servers, place), append(p.policy.MCPServers, server)
	return nil
}

func parseMCPURL(c *draft, address string, at position) (mcp.Server, *Problem) {
	at = cmp.Or(c.own["url"].at, at)
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.Fragment != "" {
		return mcp.Server{}, problem(at, "url= takes the server's URL, such as https://mcp.example.com/mcp, with no login in it")
	}
	to, err := protocols.EndpointOf(u)
	if err != nil {
		return mcp.Server{}, problem(at, "url= has no valid host: %v", err)
	}
	if addr, _ := to.Addr(); u.Scheme == "http" && !addr.IsLoopback() {
		return mcp.Server{}, problem(at, "a token is sent over TLS only, loopback aside; use an https URL")
	}
	host, _ := swap.ParseHost(to.String()) // it has just been read as one
	c.Hosts = []swap.Host{host}
	return mcp.Server{At: to, Path: cmp.Or(u.EscapedPath(), "/"), Query: u.Query()}, nil
}

// mcpVariable sees to it that a placeholder has a variable, by which an agent's configuration finds it.
func (p *parser) mcpVariable(c *draft, at position) *Problem {
	switch {
	case c.Attach || c.Env != "":
		return p.tokenCredential(c, at)
	case p.defaultEnv(c, at):
		return nil
	}
	c.Env = "MCP_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(c.Name)) + "_TOKEN"
	return p.once("env="+c.Env, at)
}

// mcpProgram reads a command and its secrets. The credential itself becomes the key by which the proxy reaches it.
func (p *parser) mcpProgram(c *draft, at position) (*mcphost.Program, *Problem) {
	command := c.own["command"]
	program := &mcphost.Program{
		Name: c.Name, Host: strings.ToLower(c.Name) + "." + mcphost.Domain, Command: command.text,
		Secrets: map[string]swap.Source{}, Optional: c.Optional, Runner: p.policy.host,
	}
	switch {
	case strings.Contains(c.Name, "."):
		return nil, problem(at, "the name of a credential with command= becomes a host's, so it takes no dot")
	case c.Header != "":
		return nil, problem(at, "header= has no meaning with command=; the server gets its secret in the variable that env= names")
	case c.Source == nil && c.Env != "":
		return nil, problem(at, "with command=, env= names the server's variable for a secret, so it needs from=")
	case c.Source != nil:
		variable, fromEnv := strings.CutPrefix(c.Source.String(), "env:")
		if c.Env == "" && !fromEnv {
			return nil, problem(at, "add env=NAME, the variable in which the server gets the secret")
		}
		program.Secrets[cmp.Or(c.Env, variable)] = c.Source
	}
	if secrets, given := c.own["secrets"]; given {
		if err := p.mcpSecrets(program, c.statement, secrets); err != nil {
			return nil, err
		}
	}
	for path := range strings.FieldsSeq(command.text) {
		if path = strings.Trim(path, `'"`); !p.NoGuest && strings.HasPrefix(path, "/") && hostpath.Through(path, program.Runner.Avoid...) {
			p.warn(problem(command.at, "a guest can write to %s; if the server runs code from there, the guest can run its own on the host", path))
		}
	}
	c.Source, c.Env, c.Attach = mcphost.Key{}, "", true
	return program, p.once("the server "+program.Host, at)
}

// mcpSecrets reads NAME=SOURCE,NAME=SOURCE. Any other comma is part of a source.
func (p *parser) mcpSecrets(program *mcphost.Program, s statement, list word) *Problem {
	items := regexp.MustCompile(`,(\w+=\w+:)`).ReplaceAllString(list.text, "\n$1")
	for item := range strings.SplitSeq(items, "\n") {
		variable, from, _ := strings.Cut(item, "=")
		if !isVariable(variable) || program.Secrets[variable] != nil {
			return problem(list.at, "secrets= names each variable once, with its source, as in secrets=API_KEY=keyring:api,DB_URL=env:DB_URL")
		}
		var c swap.Credential
		if err := p.parseSource(&c, s, word{from, list.quoted, list.at}); err != nil {
			return err
		}
		program.Secrets[variable] = c.Source
	}
	return nil
}
