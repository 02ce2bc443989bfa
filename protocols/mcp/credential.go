package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostpath"
	"verbot/protocols"
	"verbot/protocols/mcp/mcphost"
	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/source"
)

// credential is the kind of credential that names a server: one at a URL, or a program that verbot runs on the host.
var credential = spec.CredentialKind{
	Name: "mcp",
	Kind: swap.Token,
	Options: []string{
		"url", "command", "from", "env", "header", "secrets", "scopes", "client-id", "ttl", "ask", "attach", "optional", "lazy",
	},
	Parse: parseCredential,
}

// A ConfiguredServer is one that a credential names.
type ConfiguredServer struct {
	// Name is the credential's, and URL is where the guest reaches the server.
	Name, URL string
	// Env is the guest's variable for the placeholder, and Header is where that goes if not in Authorization.
	// Env is empty where verbot attaches the token, so that the guest sends none.
	Env, Header string
	// UsesOAuth says that its tokens come from verbot login. Scopes and ClientID are as the policy gives them, if it does.
	UsesOAuth bool
	Scopes    []string
	ClientID  string
	// Program is set for a server that runs on the host.
	Program *mcphost.Program

	location Server
}

// ConfiguredServers returns the servers of a policy.
func ConfiguredServers(cfg *spec.Config) []ConfiguredServer {
	return *spec.Get[[]ConfiguredServer](cfg.PolicyState)
}

// OAuth returns the way to sign in to the server.
func (s ConfiguredServer) OAuth(cfg *spec.Config) oauth.Server {
	target, _ := cfg.Routes.Follow(s.location.Endpoint)
	return oauth.Server{
		Name: s.Name, URL: s.URL, Scopes: s.Scopes, ClientID: s.ClientID,
		Local: oauth.IsLoopback(target.Host), Store: oauth.NewStore(cfg.Dirs.State), Transport: cfg.Transport(),
	}
}

// A storedTokenSource is the source of the tokens that verbot login has stored for a server.
type storedTokenSource struct {
	oauth.Server
	cfg *spec.Config
}

// String differs from one policy to the next. The vault would otherwise keep the first source through
// every reload, and refresh by its routes and CAs.
func (l storedTokenSource) String() string { return l.Server.String() + "#" + l.cfg.Hash }

func parseCredential(cfg *spec.Config, s spec.Statement, c *swap.Credential) (err error) {
	server := ConfiguredServer{Name: c.Name, URL: s.Option("url"), ClientID: s.Option("client-id")}
	server.Scopes = strings.FieldsFunc(s.Option("scopes"), func(r rune) bool { return r == ',' || r == ' ' })
	command := s.Option("command")
	switch {
	case (command == "") == (server.URL == ""):
		return fmt.Errorf(`credential %s needs either url=https://HOST/PATH, or command="COMMAND" for a server that runs on the host`,
			c.Name)
	case command != "":
		server.Program, err = parseProgram(cfg, s, c)
		if err != nil {
			return err
		}
		// The credential itself becomes the key by which the proxy reaches the program.
		c.Source = mcphost.AccessKeySource{}
		c.Env = ""
		c.Attach = true
		server.URL = "https://" + server.Program.Host + mcphost.Path
		s.Describe("runs on the host; the guest reaches it at " + server.URL)
	case s.Option("secrets") != "":
		return spec.ErrorAt("secrets", "secrets= goes with command=; a server at a URL takes one token, from from=")
	}
	server.location, err = parseURL(server.URL)
	if err != nil {
		return &spec.WordError{Word: "url", Err: err}
	}
	server.location.Program = command
	server.UsesOAuth = c.Source == nil
	c.Hosts = []swap.Host{swap.HostOf(server.location.Endpoint)}
	if server.UsesOAuth {
		c.Source = storedTokenSource{server.OAuth(cfg), cfg}
		cfg.OwnRequests = true
	} else if len(server.Scopes) > 0 || server.ClientID != "" {
		return errors.New("scopes= and client-id= are for verbot login, which is used only with url= and no from=")
	}
	if err := chooseVariable(cfg, s, c); err != nil {
		return err
	}
	server.Env, server.Header = c.Env, c.Header
	c.Shape, _ = swap.ParseShape("vbt-mcp_{alnum:32}") // which is valid
	decoder := sync.OnceValue(func() *Decoder { return newDecoder(cfg).(*Decoder) })
	c.Covers = func(r *protocols.Request) bool { return decoder().Reaches(r, server.location) }
	c.CoversText, _, _ = strings.Cut(server.URL, "?")
	servers := spec.Get[[]ConfiguredServer](cfg.PolicyState)
	*servers = append(*servers, server)
	return nil
}

func parseURL(address string) (Server, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.Fragment != "" {
		return Server{}, errors.New("url= takes the server's URL, such as https://mcp.example.com/mcp, with no login in it")
	}
	to, err := protocols.EndpointOf(u)
	if err != nil {
		return Server{}, fmt.Errorf("url= has no valid host: %w", err)
	}
	addr, _ := to.Addr()
	if u.Scheme == "http" && !addr.IsLoopback() {
		return Server{}, errors.New("a token is sent over TLS only, loopback aside; use an https URL")
	}
	return Server{Endpoint: to, Path: cmp.Or(u.EscapedPath(), "/"), Query: u.Query()}, nil
}

// chooseVariable makes sure that the placeholder has an environment variable, by which an agent's configuration finds it.
func chooseVariable(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
	switch {
	case c.Attach || c.Env != "":
		return spec.ParseToken(cfg, s, c)
	case spec.UseSourceVariable(s, c):
		return nil
	}
	c.Env = "MCP_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(c.Name)) + "_TOKEN"
	return s.Once("env=" + c.Env)
}

// parseProgram reads a command and its secrets.
func parseProgram(cfg *spec.Config, s spec.Statement, c *swap.Credential) (*mcphost.Program, error) {
	program := &mcphost.Program{
		Name: c.Name, Host: strings.ToLower(c.Name) + "." + mcphost.Domain, Command: s.Option("command"),
		Secrets: map[string]swap.Source{}, Optional: c.Optional, Runner: cfg.Host,
	}
	switch {
	case strings.Contains(c.Name, "."):
		return nil, errors.New("the name of a credential with command= becomes a host's, so it takes no dot")
	case c.Header != "":
		return nil, errors.New("header= has no meaning with command=; the server gets its secret in the variable that env= names")
	case c.Source == nil && c.Env != "":
		return nil, errors.New("with command=, env= names the server's variable for a secret, so it needs from=")
	case c.Source != nil:
		variable, fromEnv := c.Source.(source.Env)
		if c.Env == "" && !fromEnv {
			return nil, errors.New("add env=NAME, the variable in which the server gets the secret")
		}
		program.Secrets[cmp.Or(c.Env, string(variable))] = c.Source
	}
	if err := parseSecrets(s, program.Secrets); err != nil {
		return nil, &spec.WordError{Word: "secrets", Err: err}
	}
	for word := range strings.FieldsSeq(program.Command) {
		path := strings.Trim(word, `'"`)
		if !cfg.NoGuest && strings.HasPrefix(path, "/") && hostpath.Through(path, cfg.Host.Avoid...) {
			s.Warn(spec.ErrorAt("command", "a guest can write to %s; "+
				"if the server runs code from there, the guest can run its own on the host", path))
		}
	}
	return program, s.Once("the server " + program.Host)
}

var nextSecret = protocols.LazyRegexp(`,(\w+=\w+:)`)

// parseSecrets reads secrets=NAME=SOURCE,NAME=SOURCE. Any other comma is part of a source.
func parseSecrets(s spec.Statement, secrets map[string]swap.Source) (err error) {
	for item := range strings.Lines(nextSecret().ReplaceAllString(s.Option("secrets"), "\n$1")) {
		variable, from, _ := strings.Cut(strings.TrimSuffix(item, "\n"), "=")
		if !source.IsVariable(variable) || secrets[variable] != nil {
			return errors.New("secrets= names each variable once, with its source, as in secrets=API_KEY=keyring:api,DB_URL=env:DB_URL")
		}
		secrets[variable], err = s.Source(from)
		if err != nil {
			return err
		}
	}
	return nil
}
