package policy

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
)

var (
	verdicts = map[string]firewall.Verdict{"allow": firewall.Allow, "deny": firewall.Deny, "ask": firewall.Ask}
	modes    = []string{string(firewall.ReadOnly), string(firewall.BlockDestructive), string(firewall.AskBeforeWrite)}
	effects  = []string{"read", "write", "destructive", "secret", "unknown"}

	ruleProtocols = append([]string{firewall.Any, firewall.TCP, "udp", protocols.WebProtocol}, slices.Sorted(maps.Keys(decoders))...)
	reserved      = slices.Concat(ruleProtocols, modes, effects, []string{"allow", "deny", "ask", "default", "methods", "on"})
)

const ruleForm = "allow|deny|ask [PROTOCOL] HOST[:PORTS] [LIST] [on PATTERN]"

// parseRule reads a rule, and adds it to nothing.
func (p *parser) parseRule(s statement) (firewall.Rule, *Problem) {
	r := firewall.Rule{Verdict: verdicts[s.words[0].keyword()], Protocol: firewall.Any, Source: s.source(), Text: join(s.words)}
	if s.preset != "" {
		r.Text += " (use " + s.preset + ")"
		r.Preset, r.Quiet = true, r.Verdict == firewall.Deny
	}
	rest := s.words[1:]
	if len(rest) > 0 {
		switch first := rest[0]; {
		case first.is("udp") && r.Verdict != firewall.Deny:
			return r, problem(first.at, "UDP cannot be allowed: none leaves a workspace, DNS is answered inside, and QUIC clients fall back to TCP")
		case slices.Contains(ruleProtocols, first.keyword()):
			r.Protocol, rest = first.keyword(), rest[1:]
		case len(rest) > 1 && !strings.ContainsAny(first.text, ".:*=") && strings.ContainsAny(rest[1].text, ".:") && !first.is("localhost"):
			return r, problem(first.at, "%q is not a protocol%s", first.text, expected(first.text, ruleProtocols...))
		}
	}
	if len(rest) == 0 {
		return r, problem(s.words[len(s.words)-1].at, "the rule names no host; write %s", ruleForm)
	}
	var err *Problem
	if r.Host, r.Ports, err = parseHost(rest[0]); err != nil {
		return r, err
	}
	if rest = rest[1:]; len(rest) > 0 && (r.Protocol == firewall.TCP || r.Protocol == "udp") {
		return r, problem(rest[0].at, "a %s rule does not read requests, so it takes nothing after the host; use web instead", r.Protocol)
	}
	err = p.parseScope(&r, rest)
	return r, err
}

func (p *parser) rule(s statement) *Problem {
	r, err := p.parseRule(s)
	if err != nil {
		return err
	}
	if r.Protocol == mcp.Protocol {
		p.mcpRule(&r, s.at())
	}
	// The tripwire is lenient with a model's host, which no restriction, no grant and no rule about every host should bring about.
	if r.Protocol == model.Protocol && r.Verdict != firewall.Deny && !r.IsGrant() && r.Host.String() != "*" && s.preset == "" && !p.inBase {
		p.policy.modelHosts = append(p.policy.modelHosts, r)
	}
	words := strings.SplitN(r.String(), " ", 4)
	if slices.Contains(reserved, words[2]) { // a host that has a keyword's name
		words[2] = `"` + words[2] + `"`
	}
	p.emit(s, strings.Join(words, " "))
	p.place(s, r.String())
	if r.Protocol != "udp" { // which is never let out anyway
		p.rules, p.origins = append(p.rules, r), append(p.origins, origin{s.at(), s.preset != ""})
	}
	return nil
}

func parseHost(w word) (firewall.Host, firewall.Ports, *Problem) {
	var none firewall.Host
	if slices.Contains(reserved, w.keyword()) {
		return none, nil, problem(w.at, "a host is missing before %q; write %s", w.text, ruleForm)
	}
	host, ports, err := firewall.ParseHost(w.text)
	if err == nil {
		return host, ports, nil
	}
	if hint := urlHint(w.text); hint != "" {
		return none, nil, problem(w.at, "this is a URL, and a rule takes a host; write %s", hint)
	}
	if name, _, _ := strings.Cut(w.text, ":"); strings.Contains(name, ",") {
		return none, nil, problem(w.at, "a rule takes one host; write a line for each")
	}
	return none, nil, problem(w.at, "%v", err)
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

func (p *parser) setDefault(s statement) *Problem {
	if err := s.needs(1, 1, "default allow, default deny or default ask"); err != nil {
		return err
	}
	verdict, ok := verdicts[s.words[1].keyword()]
	switch {
	case !ok:
		return problem(s.words[1].at, "%q is not a verdict%s", s.words[1].text, expected(s.words[1].text, "allow", "deny", "ask"))
	case p.fallback == nil:
		p.fallback = &firewall.Rule{Verdict: verdict, Source: s.source(), Text: "default " + verdict.String()}
		p.place(s, p.fallback.Text)
	case p.fallback.Verdict != verdict:
		return problem(s.at(), "the default is already %s, at %s", p.fallback.Verdict, p.fallback.Source)
	}
	return nil
}
