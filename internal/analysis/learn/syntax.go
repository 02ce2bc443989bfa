package learn

import (
	"fmt"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/policy"
	"verbot/protocols"
)

const (
	readOnly       = string(firewall.ReadOnly)
	wordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
)

// keywords are the words that mean something else than a verb in a rule's list.
var keywords = []string{
	readOnly, string(firewall.BlockDestructive), string(firewall.AskBeforeWrite),
	"read", "write", "destructive", "secret", "unknown", "on", "methods",
}

// A ruleSyntax asks the policy's own parser what can be written.
type ruleSyntax struct {
	loader policy.Loader
	parsed map[string]bool
}

// load returns nil for a policy that has an error or a warning.
func (s *ruleSyntax) load(text string) *policy.Policy {
	loader := s.loader
	loader.Text = text
	if p, err := loader.Load(); err == nil && p.Warnings == nil {
		return p
	}
	return nil
}

func (s *ruleSyntax) accepts(protocol, rest string) bool {
	rule := fmt.Sprintf("allow %s example.com %s", protocol, rest)
	ok, known := s.parsed[rule]
	if !known {
		if s.parsed == nil {
			s.parsed = map[string]bool{}
		}
		ok = s.load(rule) != nil
		s.parsed[rule] = ok
	}
	return ok
}

// pattern returns a safe glob as a word of a rule, or "" if the policy language has no way to say it.
func (s *ruleSyntax) pattern(protocol, glob string) string {
	if strings.Trim(glob, wordCharacters+"*@+=~") == "" && !slices.Contains(keywords, strings.ToLower(glob)) &&
		s.accepts(protocol, "on "+glob) {
		return glob
	} else if quoted := `"` + glob + `"`; s.accepts(protocol, "on "+quoted) {
		return quoted
	}
	return ""
}

// verb returns the item of a list that names a verb and no other, or "".
func (s *ruleSyntax) verb(protocol, verb string) string {
	hints := hintsOf(protocol)
	switch {
	case verb == "", strings.Trim(verb, wordCharacters+"%") != "", strings.EqualFold(verb, hints.WildcardVerb):
		return ""
	case !slices.Contains(keywords, strings.ToLower(verb)) && s.accepts(protocol, verb):
		return verb
	case hints.VerbPrefix != "" && s.accepts(protocol, hints.VerbPrefix+verb):
		return hints.VerbPrefix + verb
	}
	return ""
}

// listItem returns the narrowest item of a list that allows an action, or "".
func (s *ruleSyntax) listItem(a *protocols.Action) string {
	if hint := hintsOf(a.Protocol).Verb; hint != nil {
		if verb, ok := hint(a); ok {
			return s.verb(a.Protocol, verb)
		}
	}
	switch {
	case a.Effect == protocols.Read && !a.MustBeListed:
		return readOnly
	case a.Verb == "":
		return ""
	case a.UnusualEffect, mayHarmParts(a), a.Protocol == protocols.WebProtocol && !slices.Contains(protocols.WebVerbs(), a.Verb):
		return s.pair(a)
	}
	return s.verb(a.Protocol, a.Verb)
}

// pair returns the item that names an action's verb with its effect, or "".
func (s *ruleSyntax) pair(a *protocols.Action) string {
	item := offer.Item(a.Verb, a.Effect)
	if strings.Trim(a.Verb, wordCharacters+"%") == "" && s.accepts(a.Protocol, item) {
		return item
	}
	return ""
}

// mayHarmParts reports whether an action destroys something of a database or a repository that has no name of its own.
// Its verb alone, on that resource, would also allow destroying each table or ref.
func mayHarmParts(a *protocols.Action) bool {
	return hintsOf(a.Protocol).HasSubresources && a.Parent == "" && a.Effect == protocols.Destructive
}

// hostPort returns an endpoint as a person writes it.
func hostPort(to protocols.Endpoint) string {
	if to.Host == "127.0.0.1" {
		to.Host = "localhost"
	}
	return to.String()
}

// exactly returns the word of a rule about one endpoint.
func exactly(to protocols.Endpoint) string {
	if _, literal := to.Addr(); literal {
		return hostPort(to)
	}
	return "=" + to.String()
}
