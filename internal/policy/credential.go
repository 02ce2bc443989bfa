package policy

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"verbot/swap"
	"verbot/swap/source"
)

const credentialForm = "credential NAME token hosts=HOST from=env:NAME"

// A credentialKind is what one kind of credential takes, and what completes it once its options have been read.
type credentialKind struct {
	kind     swap.Kind
	options  []string
	complete func(*parser, *draft, position) *Problem
	// own are those of the options that complete reads itself.
	own []string
}

var credentialKinds = map[string]credentialKind{
	"token": {
		kind: swap.Token, complete: (*parser).tokenCredential,
		options: []string{"hosts", "from", "env", "header", "query", "path", "user", "shape", "ttl", "ask", "attach", "optional", "lazy"},
	},
	"kubeconfig": {
		kind: swap.Kubernetes, complete: (*parser).kubeconfigCredential,
		options: []string{"file", "context", "ttl", "ask", "optional", "lazy"},
	},
	"git": {
		kind: swap.Git, complete: (*parser).gitCredential,
		options: []string{"hosts", "from", "env", "user", "shape", "ttl", "ask", "optional", "lazy"},
	},
	"registry": {
		kind: swap.Registry, complete: (*parser).registryCredential,
		options: []string{"hosts", "from", "env", "user", "ttl", "ask", "optional", "lazy"},
	},
	"postgres": {
		kind: swap.Postgres, complete: (*parser).postgresCredential,
		options: []string{"from", "url", "env", "ttl", "ask", "optional", "lazy"},
	},
	"aws": {
		kind: swap.AWS, complete: (*parser).awsCredential,
		options: []string{"profile", "hosts", "ttl", "ask", "optional", "lazy"},
	},
	"mcp": {
		kind: swap.Token, complete: (*parser).mcpCredential,
		options: []string{"url", "command", "from", "env", "header", "secrets", "scopes", "client-id", "ttl", "ask", "attach", "optional", "lazy"},
		own:     []string{"url", "command", "secrets", "scopes", "client-id"},
	},
	"oauth": {
		kind: swap.OAuth, complete: (*parser).oauthCredential,
		options: append([]string{"hosts", "agent", "from", "env", "header", "ask", "optional"}, tokenURLKeys...),
		own:     append([]string{"agent"}, tokenURLKeys...),
	},
}

// A draft is a credential whose statement is being read.
type draft struct {
	swap.Credential
	file, context, profile    string
	namesHosts, namesDatabase bool
	own                       map[string]word
	statement                 statement
	// found says what the statement has led to, where its words do not.
	found string
}

func (p *parser) credential(s statement) *Problem {
	if err := s.needs(2, len(s.words), credentialForm); err != nil {
		return err
	}
	if len(p.policy.Credentials) >= maxCredentials {
		return problem(s.at(), "the policy has more than the limit of 1,000 credentials")
	}
	name, kindName := s.words[1], s.words[2].keyword()
	kind, known := credentialKinds[kindName]
	switch {
	case !ConsistsOf(name.text, "-_."):
		return problem(name.at, "a credential's name has only letters, digits, dots, hyphens and underscores; write %s", credentialForm)
	case !known:
		return problem(s.words[2].at, "the kind of credential is missing or unknown; write %s, or name another kind: %s", credentialForm,
			strings.Join(slices.Sorted(maps.Keys(credentialKinds)), ", "))
	}
	c := &draft{Credential: swap.Credential{Name: name.text, Kind: kind.kind}, own: map[string]word{}, statement: s}
	options, err := p.credentialOptions(c, kindName)
	if err != nil {
		return err
	}
	if err := p.once("credential "+c.Name, s.at()); err != nil {
		return err
	}
	namesEnv := c.Env != ""
	if err := kind.complete(p, c, s.at()); err != nil {
		return err
	}
	if c.Env != "" && !namesEnv {
		options = append(options, "env="+c.Env)
	}
	p.emit(s, strings.Join(append([]string{"credential", c.Name, kindName}, options...), " "))
	if c.found != "" {
		p.emit(s, "#   "+c.found)
	}
	if c.Source != nil {
		p.policy.Credentials = append(p.policy.Credentials, c.Credential)
		p.credentialAt = append(p.credentialAt, s.at())
	}
	return nil
}

// credentialOptions reads the KEY=VALUE words of a credential, and returns them as they will apply.
func (p *parser) credentialOptions(c *draft, kindName string) (shown []string, _ *Problem) {
	kind := credentialKinds[kindName]
	var given []string
	for _, w := range c.statement.words[3:] {
		key, value, _ := strings.Cut(w.text, "=")
		key = strings.ToLower(key)
		switch {
		case slices.Contains(given, key):
			return nil, problem(w.at, "%s is given twice", key)
		case !slices.Contains(kind.options, key): // the word is not repeated, since it may be a secret pasted in by mistake
			return nil, problem(w.at, "this is not an option of a credential of the kind %s (a value with spaces needs double quotes)%s", kindName, expected(key, kind.options...))
		}
		if err := p.credentialOption(c, kind, key, word{value, w.quoted, w.at}); err != nil {
			return nil, err
		}
		given, shown = append(given, key), append(shown, c.showOption(key, value))
	}
	return shown, nil
}

// showOption returns an option that has been read, with any path in full.
func (c *draft) showOption(key, value string) string {
	switch {
	case key == "from":
		scheme, rest, _ := strings.Cut(c.Source.String(), ":")
		return "from=" + scheme + ":" + quoteIfNeeded(rest)
	case key == "file":
		return "file=" + quoteIfNeeded(c.file)
	case value == "":
		return key
	}
	return key + "=" + quoteIfNeeded(value)
}

func (p *parser) credentialOption(c *draft, kind credentialKind, key string, value word) *Problem {
	if flag := map[string]*bool{"ask": &c.Ask, "attach": &c.Attach, "optional": &c.Optional, "lazy": &c.Lazy}[key]; flag != nil {
		if value.text != "" {
			return problem(value.at, "%s takes no value", key)
		}
		*flag = true
		return nil
	}
	if value.text == "" {
		return problem(value.at, "%s needs a value: write %[1]s=VALUE, with no spaces around the sign", key)
	}
	if slices.Contains(kind.own, key) {
		c.own[key] = value
		return nil
	}
	var err error
	switch key {
	case "hosts":
		c.namesHosts = true
		return parseCredentialHosts(&c.Credential, value)
	case "from":
		return p.parseSource(&c.Credential, c.statement, value)
	case "file":
		c.file = c.statement.absolute(value.text)
	case "url":
		return parseDatabaseURL(c, value)
	case "context":
		c.context = value.text
	case "profile":
		c.profile = value.text
	case "env":
		if c.Env = value.text; !isVariable(c.Env) {
			return problem(value.at, "env= takes the name of a variable, such as GH_TOKEN")
		}
	case "header":
		if c.Header = http.CanonicalHeaderKey(value.text); !httpguts.ValidHeaderFieldName(c.Header) || slices.Contains([]string{"Host", "Cookie", "Proxy-Authorization"}, c.Header) {
			return problem(value.at, "%q is not a header that can carry a token", value.text)
		}
	case "query":
		if c.Query = value.text; !ConsistsOf(c.Query, "-_.$[]") {
			return problem(value.at, "query= takes only the name of one parameter, as in query=api_key")
		}
	case "path":
		return parsePathSlots(&c.Credential, value)
	case "user":
		c.User = value.text
	case "shape":
		if c.Shape, err = swap.ParseShape(value.text); err != nil {
			return problem(value.at, "%v", err)
		}
	case "ttl":
		if c.TTL, err = time.ParseDuration(value.text); err != nil || c.TTL <= 0 {
			return problem(value.at, "%q is not a duration such as 15m", value.text)
		}
	}
	return nil
}

func parseCredentialHosts(c *swap.Credential, value word) *Problem {
	value.at.column += len("hosts=")
	for _, item := range value.items() {
		host, err := swap.ParseHost(item.text)
		if hint, _, _ := strings.Cut(urlHint(item.text), ","); hint != "" {
			return problem(item.at, "this is a URL, and hosts= takes hosts; write %s", hint)
		} else if err != nil {
			return problem(item.at, `hosts= takes exact hosts or "*.example.com", each with one optional port: %v`, err)
		}
		c.Hosts = append(c.Hosts, host)
	}
	return nil
}

func parsePathSlots(c *swap.Credential, value word) *Problem {
	value.at.column += len("path=")
	for _, item := range value.items() {
		slot, err := swap.ParsePathSlot(item.text)
		if err != nil {
			return problem(item.at, "%v", err)
		}
		c.Paths = append(c.Paths, slot)
	}
	return nil
}

func (p *parser) parseSource(c *swap.Credential, s statement, value word) *Problem {
	scheme, rest, _ := strings.Cut(value.text, ":")
	switch scheme = strings.ToLower(scheme); {
	case strings.TrimSpace(rest) == "":
	case scheme == "env" && isVariable(rest):
		c.Source = source.Env(rest)
	case scheme == "file":
		c.Source = source.File{Path: s.absolute(rest), Host: p.policy.host}
		p.policy.SecretFiles = append(p.policy.SecretFiles, s.absolute(rest))
	case scheme == "cmd":
		c.Source = source.Command{Line: rest, Host: p.policy.host}
	case scheme == "keyring":
		c.Source = source.Keyring(rest)
	}
	if c.Source == nil {
		return problem(value.at, `from= is env:NAME, file:PATH, cmd:"COMMAND" or keyring:NAME; a secret itself never goes in a policy`)
	}
	return nil
}

func (p *parser) tokenCredential(c *draft, at position) *Problem {
	switch err := p.checkToken(c, at); {
	case err != nil:
		return err
	case c.Attach && c.Env != "":
		return problem(at, "with attach the guest gets nothing, so env= has no meaning; drop one of them")
	case c.User != "" && c.InURL():
		return problem(at, "user= is for a login in a header, and with query= or path= the token goes in the URL; drop user=")
	case c.User != "" && !c.Attach:
		return problem(at, "user= goes with attach; otherwise the client sends its own user name")
	case !c.Attach && !p.defaultEnv(c, at):
		p.warn(problem(at, "the guest cannot use credential %s; add env=NAME or attach", c.Name))
	}
	return nil
}

// checkToken checks what every credential needs that is one secret from one source.
func (p *parser) checkToken(c *draft, at position) *Problem {
	switch {
	case c.Hosts == nil:
		return problem(at, "credential %s needs hosts=, the hosts that it may be sent to", c.Name)
	case c.Source == nil:
		return problem(at, "credential %s needs from=, where its secret is read", c.Name)
	case c.Env != "":
		return p.once("env="+c.Env, at)
	}
	return nil
}

// defaultEnv gives the placeholder the variable that the secret is read from, and reports whether it has one.
func (p *parser) defaultEnv(c *draft, at position) bool {
	if variable, fromEnv := c.Source.(source.Env); c.Env == "" && fromEnv && p.once("env="+string(variable), at) == nil {
		c.Env = string(variable)
	}
	return c.Env != ""
}
