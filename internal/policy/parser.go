package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"verbot/firewall"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/outbound"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// A parser puts a policy together from its statements, in one pass over them.
type parser struct {
	Loader
	*problemList
	policy     *Policy
	files      fileReader
	ruleParser ruleParser
	oauth      oauthParser

	// rules are the policy's own, or the base rules while those are being read.
	rules *ruleList
	// mainLine is the line of the main file that is being read.
	mainLine int
	// uses are the user's use statements, and statements the credential, route, share, publish and set statements.
	uses, statements []statement
	// The first pass reads only credentials and shares. allCredentials are the ones that it has found.
	firstPass      bool
	allCredentials []swap.Credential
}

func (l Loader) newParser(host *hostcmd.Runner) *parser {
	config := &spec.Config{
		Workspace: l.Workspace, Dirs: l.Dirs, Project: l.Project, NoGuest: l.NoGuest, Host: host,
		Network: outbound.Network{
			Routes:           protocols.Routes{},
			Trust:            map[protocols.Endpoint]protocols.ServerTrust{},
			DedicatedProxies: map[protocols.Endpoint]swap.Secret{},
		},
		GuestFiles:  map[string]string{},
		PolicyState: new(spec.State), WorkspaceState: cmp.Or(l.workspaceState, new(spec.State)),
	}
	policy := &Policy{
		Config: config, Protocols: l.Protocols, stamps: map[string]fileStamp{}, protocolByCredential: map[string]string{},
		Settings: Settings{
			AskTimeout: 2 * time.Minute, TraceSize: 128 << 20, Machine: defaultMachine(), modelHosts: presetModelHosts(l.Protocols),
		},
	}
	p := &parser{Loader: l, problemList: &problemList{firstSeen: map[string]position{}}, policy: policy, rules: new(ruleList)}
	p.files = fileReader{problemList: p.problemList, policy: policy, onStatement: p.parseStatement, mainPath: l.Path, mainText: l.Text}
	p.ruleParser = newRuleParser(l.Protocols, p.warn)
	p.oauth.parser = p
	return p
}

// readMain reads the user's policy, or else the built-in one.
func (p *parser) readMain() {
	path := p.Path
	if path == "" && p.Text != "" {
		p.files.parse("policy", "/", p.Text)
		return
	}
	if path == "" {
		path = p.findConfiguredPolicy()
	}
	if path == "" {
		p.files.parse("builtin", "/", builtinRules)
		return
	}
	p.policy.Path, _ = filepath.Abs(path) // if this fails, so does reading it
	p.files.readFile(path, position{})
}

// finish runs the checks that need all of the user's statements, and adds the base rules.
func (p *parser) finish() {
	p.oauth.addPostponed()
	table := p.buildTable(firewall.Rule{Source: "default", Text: "default deny"})
	review := &reviewer{Loader: p.Loader, problemList: p.problemList, policy: p.policy, ruleList: p.rules}
	review.checkRules(table)
	review.checkSources()
	review.warnOfUnusedPresets(p.uses, table)

	p.policy.defaultVerdict = cmp.Or(p.rules.defaultRule, &firewall.Rule{}).Verdict
	p.policy.base = p.readBase()
	p.policy.Firewall = firewall.New(table, p.policy.base)
	unused := &unusedFinder{Loader: p.Loader, policy: p.policy, usesPresets: p.uses != nil, lastDefault: p.rules.defaultRule}
	unused.warn(p.problemList, p.statements)
	p.policy.Hash, p.policy.Warnings = p.policy.hash(), p.warnings
}

// findConfiguredPolicy returns the workspace's policy in the config folder, or "".
func (p *parser) findConfiguredPolicy() string {
	for _, name := range []string{p.Workspace, "default"} {
		if path := filepath.Join(p.Dirs.Config, name+".rules"); p.files.watch(path) {
			return path
		}
	}
	return ""
}

func (p *parser) readBase() *firewall.Table {
	if p.Base == "" || !p.files.watch(p.Base) {
		return nil
	}
	p.files.inBase = true
	p.rules = new(ruleList)
	p.files.readFile(p.Base, position{})
	// Base rules that only forbid are a list of exceptions: with "deny" for a default, they would forbid everything.
	fallback := firewall.Rule{Verdict: firewall.Allow, Source: filepath.Base(p.Base), Text: "default allow"}
	if slices.ContainsFunc(p.rules.rules, func(r firewall.Rule) bool { return r.Verdict == firewall.Allow }) {
		fallback.Verdict, fallback.Text = firewall.Deny, "default deny"
	}
	return p.buildTable(fallback)
}

// addPrintedLine adds a statement to what Print shows.
func (p *parser) addPrintedLine(s statement, text string) {
	source := s.source()
	if s.preset != "" {
		source += " (use " + s.preset + ")"
	}
	if p.files.inBase {
		text = "# base: " + text
	}
	p.policy.lines = append(p.policy.lines, printedLine{text, source})
}

// parseStatement reads one statement, by its first word.
func (p *parser) parseStatement(s statement) *Problem {
	first := s.words[0]
	keyword := first.keyword()
	if p.firstPass && keyword != "include" && keyword != "share" && keyword != "credential" {
		return nil
	}
	if len(p.files.includeStack) <= 1 {
		p.mainLine = first.at.line
	}
	var parse func(statement) *Problem
	switch keyword {
	case "allow", "deny", "ask":
		return p.addRule(s)
	case "default":
		return p.parseDefault(s)
	case "use":
		if s.preset == "" && !p.files.inBase {
			p.uses = append(p.uses, s)
		}
		return p.parseUse(s)
	case "include":
		return p.files.parseInclude(s)
	case "credential":
		if p.oauth.postpone(s) {
			return nil
		}
		parse = p.parseCredential
	case "route":
		parse = p.parseRoute
	case "share":
		parse = p.parseShare
	case "publish":
		parse = p.parsePublish
	case "set":
		parse = p.parseSet
	default:
		return problemAt(first.at, "%q is not a statement%s", first.text,
			text.Expected(first.text, "allow", "deny", "ask", "default", "use", "include", "credential", "route", "share",
				"publish", "set"))
	}
	if p.files.inBase {
		return problemAt(first.at, "base rules can only restrict, so they cannot hold a %s statement", keyword)
	}
	if s.preset == "" {
		p.statements = append(p.statements, s)
	}
	return parse(s)
}
