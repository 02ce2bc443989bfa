package policy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/source"
)

const credentialUsage = "credential NAME token hosts=HOST from=env:NAME"

// tokenKind is the kind of credential that any HTTP service can take.
var tokenKind = spec.CredentialKind{
	Name:    "token",
	Kind:    swap.Token,
	Options: []string{"hosts", "from", "env", "header", "query", "path", "user", "shape", "ttl", "ask", "attach", "optional", "lazy"},
	Parse:   spec.ParseToken,
}

// credentialKind returns the kind that a word names, and the protocol that it belongs to, if one does.
func (p *parser) credentialKind(w word) (_ spec.CredentialKind, protocol string, _ *Problem) {
	general := &spec.Protocol{Credentials: []spec.CredentialKind{tokenKind, p.oauth.kind()}}
	var names []string
	for _, protocol := range slices.Concat(spec.List{general}, p.Protocols) {
		for _, kind := range protocol.Credentials {
			if kind.Name == w.keyword() {
				return kind, protocol.Name, nil
			}
			names = append(names, kind.Name)
		}
	}
	slices.Sort(names)
	return spec.CredentialKind{}, "", problemAt(w.at, "the kind of credential is missing or unknown; write %s, or name another kind: %s",
		credentialUsage, strings.Join(names, ", "))
}

func (p *parser) parseCredential(s statement) *Problem {
	if err := s.checkArgCount(2, len(s.words), credentialUsage); err != nil {
		return err
	}
	if len(p.policy.Credentials) >= maxCredentials {
		return problemAt(s.at(), "the policy has more than the limit of 1,000 credentials")
	}
	name := s.words[1]
	if !protocols.IsAlphanumericOr(name.text, "-_.") {
		return problemAt(name.at, "a credential's name has only letters, digits, dots, hyphens and underscores; write %s", credentialUsage)
	}
	kind, protocol, err := p.credentialKind(s.words[2])
	if err != nil {
		return err
	}
	c, view := swap.Credential{Name: name.text, Kind: kind.Kind}, &protocolStatement{parser: p, statement: s}
	options, err := parseOptions(view, kind, &c)
	if err != nil {
		return err
	}
	if err := p.once("credential "+c.Name, s.at()); err != nil {
		return err
	}
	if err := kind.Parse(p.policy.Config, view, &c); err != nil {
		return view.toProblem(err)
	}
	if c.Env != "" && view.Option("env") == "" {
		options = append(options, "env="+c.Env)
	}
	p.addPrintedLine(s, strings.Join(append([]string{"credential", c.Name, kind.Name}, options...), " "))
	view.emitDescriptions()
	if c.Source != nil {
		p.policy.Credentials = append(p.policy.Credentials, c)
	}
	if kind.NeedsDecoder {
		p.policy.protocolByCredential[c.Name] = protocol
	}
	return nil
}

// parseOptions checks the KEY=VALUE words of a credential, parses the common ones, and returns all of them as Print shows them.
func parseOptions(s *protocolStatement, kind spec.CredentialKind, c *swap.Credential) (shown []string, _ *Problem) {
	var given []string
	for _, w := range s.statement.words[3:] {
		key, value, _ := strings.Cut(w.text, "=")
		key = strings.ToLower(key)
		switch {
		case slices.Contains(given, key):
			return nil, problemAt(w.at, "%s is given twice", key)
		case !slices.Contains(kind.Options, key): // the word is not repeated, since it may be a secret pasted in by mistake
			return nil, problemAt(w.at, "this is not an option of a credential of the kind %s (a value with spaces needs double quotes)%s",
				kind.Name, text.Expected(key, kind.Options...))
		}
		if err := parseOption(s, c, key, word{value, w.quoted, w.at}); err != nil {
			return nil, err
		}
		given = append(given, key)
		shown = append(shown, showOption(s, c, key, value))
	}
	return shown, nil
}

// showOption returns an option that has been read, with any path in full.
func showOption(s spec.Statement, c *swap.Credential, key, value string) string {
	switch {
	case key == "from":
		scheme, rest, _ := strings.Cut(c.Source.String(), ":")
		return "from=" + scheme + ":" + quoteIfNeeded(rest)
	case key == "file":
		return "file=" + quoteIfNeeded(s.Path(value))
	case value == "":
		return key
	}
	return key + "=" + quoteIfNeeded(value)
}

func parseOption(s spec.Statement, c *swap.Credential, key string, value word) *Problem {
	flags := map[string]*bool{"ask": &c.Ask, "attach": &c.Attach, "optional": &c.Optional, "lazy": &c.Lazy}
	flag := flags[key]
	switch {
	case flag != nil && value.text != "":
		return problemAt(value.at, "%s takes no value", key)
	case flag != nil:
		*flag = true
		return nil
	case value.text == "":
		return problemAt(value.at, "%s needs a value: write %[1]s=VALUE, with no spaces around the sign", key)
	}
	var err error
	switch key {
	case "hosts":
		return parseCredentialHosts(c, value)
	case "path":
		return parsePathSlots(c, value)
	case "from":
		c.Source, err = s.Source(value.text)
	case "shape":
		c.Shape, err = swap.ParseShape(value.text)
	case "user":
		c.User = value.text
	case "env":
		c.Env = value.text
		if !source.IsVariable(c.Env) {
			err = errors.New("env= takes the name of a variable, such as GH_TOKEN")
		}
	case "header":
		c.Header = http.CanonicalHeaderKey(value.text)
		if !httpguts.ValidHeaderFieldName(c.Header) || slices.Contains([]string{"Host", "Cookie", "Proxy-Authorization"}, c.Header) {
			err = fmt.Errorf("%q is not a header that can carry a token", value.text)
		}
	case "query":
		c.Query = value.text
		if !protocols.IsAlphanumericOr(c.Query, "-_.$[]") {
			err = errors.New("query= takes only the name of one parameter, as in query=api_key")
		}
	case "ttl":
		c.TTL, err = time.ParseDuration(value.text)
		if err != nil || c.TTL <= 0 {
			err = fmt.Errorf("%q is not a duration such as 15m", value.text)
		}
	}
	if err != nil {
		return problemAt(value.at, "%v", err)
	}
	return nil
}

func parseCredentialHosts(c *swap.Credential, value word) *Problem {
	value.at.column += len("hosts=")
	for _, item := range value.items() {
		host, err := swap.ParseHost(item.text)
		hint, _, _ := strings.Cut(urlHint(item.text), ",")
		if hint != "" {
			return problemAt(item.at, "this is a URL, and hosts= takes hosts; write %s", hint)
		}
		if err != nil {
			return problemAt(item.at, `hosts= takes exact hosts or "*.example.com", each with one optional port: %v`, err)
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
			return problemAt(item.at, "%v", err)
		}
		c.Paths = append(c.Paths, slot)
	}
	return nil
}
