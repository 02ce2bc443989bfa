package policy

import (
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
)

var (
	verdicts = map[string]firewall.Verdict{"allow": firewall.Allow, "deny": firewall.Deny, "ask": firewall.Ask}
	modes    = []string{string(firewall.ReadOnly), string(firewall.BlockDestructive), string(firewall.AskBeforeWrite)}
	effects  = []string{"read", "write", "destructive", "secret", "unknown"}
)

const ruleUsage = "allow|deny|ask [PROTOCOL] HOST[:PORTS] [LIST] [on PATTERN]"

// A ruleParser reads single rules. It knows the protocols, and nothing of the rest of the policy.
type ruleParser struct {
	protocols spec.List
	warn      func(*Problem)
	// protocolWords may follow a verdict. reserved has them and all other keywords, which a host cannot be without quotes.
	protocolWords, reserved []string

	verbs      map[verbKey]firewall.Pattern // those that have been checked
	expansions map[verbKey][]string         // the verbs that each of them stands for
}

func newRuleParser(list spec.List, warn func(*Problem)) ruleParser {
	words := protocolWords(list)
	return ruleParser{
		protocols: list, warn: warn, protocolWords: words,
		reserved: slices.Concat(words, modes, effects, []string{"allow", "deny", "ask", "default", "methods", "on"}),
		verbs:    map[verbKey]firewall.Pattern{}, expansions: map[verbKey][]string{},
	}
}

func protocolWords(list spec.List) []string {
	return append([]string{firewall.Any, firewall.TCP, "udp", protocols.WebProtocol}, list.Names()...)
}

// parseRule parses a rule, without adding it to the policy.
func (p *ruleParser) parseRule(s statement) (firewall.Rule, *Problem) {
	r := firewall.Rule{Verdict: verdicts[s.words[0].keyword()], Protocol: firewall.Any, Source: s.source(), Text: joinWords(s.words)}
	if s.preset != "" {
		r.Text += " (use " + s.preset + ")"
		r.Preset = true
		r.Quiet = r.Verdict == firewall.Deny
	}
	rest := s.words[1:]
	if len(rest) > 0 {
		first := rest[0]
		switch {
		case first.is("udp") && r.Verdict != firewall.Deny:
			return r, problemAt(first.at, "UDP cannot be allowed: none leaves a workspace, DNS is answered inside, "+
				"and QUIC clients fall back to TCP")
		case slices.Contains(p.protocolWords, first.keyword()):
			r.Protocol = first.keyword()
			rest = rest[1:]
		case len(rest) > 1 && !strings.ContainsAny(first.text, ".:*=") && strings.ContainsAny(rest[1].text, ".:") && !first.is("localhost"):
			return r, problemAt(first.at, "%q is not a protocol%s", first.text, text.Expected(first.text, p.protocolWords...))
		}
	}
	if len(rest) == 0 {
		return r, problemAt(s.words[len(s.words)-1].at, "the rule names no host; write %s", ruleUsage)
	}
	var err *Problem
	r.Host, r.Ports, err = p.parseHost(rest[0])
	if err != nil {
		return r, err
	}
	rest = rest[1:]
	if len(rest) > 0 && (r.Protocol == firewall.TCP || r.Protocol == "udp") {
		return r, problemAt(rest[0].at, "a %s rule does not read requests, so it takes nothing after the host; use web instead", r.Protocol)
	}
	if err := p.parseScope(&r, rest); err != nil {
		return r, err
	}
	p.addSynonyms(&r, s.at())
	r.HandshakeVerbs = p.handshakeVerbs(&r)
	return r, nil
}

func (p *ruleParser) parseHost(w word) (firewall.Host, firewall.Ports, *Problem) {
	var none firewall.Host
	if slices.Contains(p.reserved, w.keyword()) {
		return none, nil, problemAt(w.at, "a host is missing before %q; write %s", w.text, ruleUsage)
	}
	host, ports, err := firewall.ParseHost(w.text)
	if err == nil {
		return host, ports, nil
	}
	if hint := urlHint(w.text); hint != "" {
		return none, nil, problemAt(w.at, "this is a URL, and a rule takes a host; write %s", hint)
	}
	if name, _, _ := strings.Cut(w.text, ":"); strings.Contains(name, ",") {
		return none, nil, problemAt(w.at, "a rule takes one host; write a line for each")
	}
	return none, nil, problemAt(w.at, "%v", err)
}

// urlHint rewrites a pasted URL as a host and a pattern.
func urlHint(s string) string {
	name, _, hasPath := strings.Cut(s, "/")
	if !strings.Contains(s, "://") {
		if !hasPath || strings.Trim(name, "0123456789.") == "" || strings.Count(name, ":") > 1 {
			return ""
		}
		s = "//" + s
	}
	u, err := url.Parse(s)
	if err != nil {
		return "its host alone"
	}
	if path := strings.TrimRight(u.Path, "/*"); path != "" {
		return u.Host + ", and end the rule with: on " + path + "/**"
	}
	return u.Host
}
