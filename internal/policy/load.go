package policy

import (
	"cmp"
	_ "embed"
	"path/filepath"
	"slices"
	"time"

	"verbot/firewall"
	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/outbound"
	"verbot/internal/host/seal"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

const (
	// BaseRules is the file of rules that hold for every policy on a machine.
	BaseRules = "/etc/verbot/base.rules"

	maxLines       = 100_000
	maxFileSize    = 32 << 20 // and of all of a policy's files together
	maxLineSize    = 64 << 10
	maxNesting     = 1000
	maxCredentials = 1000
	maxProblems    = 20
)

//go:embed builtin.rules
var builtinRules string

// A Loader finds and reads one workspace's policy.
type Loader struct {
	// Protocols are those that a policy may name.
	Protocols spec.List
	// Path is the file that the user named, if any.
	Path string
	// Text, if set, is the policy itself. It stands in for the file at Path, which need not exist.
	Text      string
	Workspace string
	Dirs      home.Dirs
	// Project is the folder that the guest works in, resolved.
	Project string
	// Base is the path of the base rules.
	Base string
	// NoGuest says that nothing is confined to the project, so that a file there is no more exposed than any other.
	NoGuest bool
	// VM and Observe are the flags of those names, which decide whether some statements have an effect.
	VM, Observe bool

	// mounted are the folders that a running guest can write to, whatever the policy now says.
	mounted []string
	// running is what protocols keep from one policy of a running workspace to the next.
	running *spec.State
}

// A parser puts a policy together from its statements, in one pass over them.
type parser struct {
	Loader
	*report
	policy *Policy
	files  fileReader
	syntax ruleParser
	logins loginParser

	// rules are the policy's own, or the base rules while those are being read.
	rules *ruleList
	// top is the line of the main file that is being read.
	top int
	// uses are the user's use statements, and statements those that are neither that nor about rules.
	uses, statements []statement
	// firstPass reads only credentials and shares. allCredentials are those that it has found.
	firstPass      bool
	allCredentials []swap.Credential
}

// Load reads the policy. An error lists each problem as FILE:LINE:COLUMN.
func (l Loader) Load() (*Policy, error) {
	p, err := l.load()
	if err != nil {
		return nil, err
	}
	return p, nil
}

// load returns, even with an error, a policy that knows which files were looked at.
//
// It reads the text twice, since some statements depend on others that may stand below them: a preset on the
// credentials, and all that runs a program or trusts a file on the folders that a guest can write to.
// The first pass reads only credentials and shares, and runs nothing.
func (l Loader) load() (*Policy, error) {
	first := l.newParser(l.Host())
	first.firstPass = true
	first.readMain()

	p := l.newParser(first.policy.Host)
	p.allCredentials = first.policy.Credentials
	p.readMain()
	p.finish()
	return p.policy, p.err()
}

// Host returns what runs programs on the host, out of reach of the project and of every guest's home.
// A policy's own also knows its shares.
func (l Loader) Host() *hostcmd.Runner {
	avoid := slices.Clone(l.mounted)
	if avoid == nil {
		avoid = []string{l.Project, hostpath.Real(l.Dirs.Workspaces())}
	}
	return &hostcmd.Runner{Avoid: avoid, Seals: seal.Store{Dir: filepath.Join(l.Dirs.State, "seals")}}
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
		PolicyState: new(spec.State), WorkspaceState: cmp.Or(l.running, new(spec.State)),
	}
	policy := &Policy{
		Config: config, Protocols: l.Protocols, stamps: map[string]stamp{}, decodedBy: map[string]string{},
		Settings: Settings{
			AskTimeout: 2 * time.Minute, TraceSize: 128 << 20, Machine: defaultMachine(), modelHosts: presetModelHosts(l.Protocols),
		},
	}
	p := &parser{Loader: l, report: &report{said: map[string]position{}}, policy: policy, rules: new(ruleList)}
	p.files = fileReader{report: p.report, policy: policy, each: p.statement, mainPath: l.Path, mainText: l.Text}
	p.syntax = newRuleParser(l.Protocols, p.warn)
	p.logins.parser = p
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
		path = p.configured()
	}
	if path == "" {
		p.files.parse("builtin", "/", builtinRules)
		return
	}
	p.policy.Path, _ = filepath.Abs(path) // if this fails, so does reading it
	p.files.readFile(path, position{})
}

// finish does what needs all of the user's statements, and adds the base rules.
func (p *parser) finish() {
	p.logins.addPostponed()
	table := p.closeRules(firewall.Rule{Source: "default", Text: "default deny"})
	review := &reviewer{Loader: p.Loader, report: p.report, policy: p.policy, ruleList: p.rules}
	review.checkRules(table)
	review.checkSources()
	review.warnOfIdlePresets(p.uses, table)

	p.policy.fallback = cmp.Or(p.rules.fallback, &firewall.Rule{}).Verdict
	p.policy.base = p.readBase()
	p.policy.Firewall = firewall.New(table, p.policy.base)
	unused := &unusedFinder{Loader: p.Loader, policy: p.policy, usesPresets: p.uses != nil, lastDefault: p.rules.fallback}
	unused.warn(p.report, p.statements)
	p.policy.Hash, p.policy.Warnings = p.policy.hash(), p.warnings
}

// configured returns the workspace's policy in the config folder, or "".
func (p *parser) configured() string {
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
	p.files.inBase, p.rules = true, new(ruleList)
	p.files.readFile(p.Base, position{})
	// Base rules that only forbid are a list of exceptions: with "deny" for a default, they would forbid everything.
	fallback := firewall.Rule{Verdict: firewall.Allow, Source: filepath.Base(p.Base), Text: "default allow"}
	if slices.ContainsFunc(p.rules.rules, func(r firewall.Rule) bool { return r.Verdict == firewall.Allow }) {
		fallback.Verdict, fallback.Text = firewall.Deny, "default deny"
	}
	return p.closeRules(fallback)
}

// emit adds a statement to what Print shows.
func (p *parser) emit(s statement, text string) {
	note := s.source()
	if s.preset != "" {
		note += " (use " + s.preset + ")"
	}
	if p.files.inBase {
		text = "# base: " + text
	}
	p.policy.lines = append(p.policy.lines, line{text, note})
}
