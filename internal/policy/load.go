package policy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/firewall"
	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/seal"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/packages/registry"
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
var builtin string

// A Loader finds and reads one workspace's policy.
type Loader struct {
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
}

// A parser is the state of one Load.
type parser struct {
	Loader
	policy   *Policy
	problems []*Problem
	// lineSum and sizeSum count a file or a preset each time that it is read.
	lineSum, sizeSum int
	// open are the files being read, the outermost first.
	open []string
	// inBase says that the base rules are being read.
	inBase bool
	// top is the line of the main file that is being read.
	top int

	rules        []firewall.Rule
	origins      []origin // of each rule
	fallback     *firewall.Rule
	named        map[string]position // where each thing that may be said only once was said
	credentialAt []position
	// uses are the user's use statements, and statements those that are neither that nor about rules.
	uses, statements []statement
	verbs            map[spelling]firewall.Pattern // those that have been checked
	expansions       map[spelling][]string         // the verbs that each of them stands for

	// surveying says that this is the first pass, and foreseen are the credentials that the first pass has found.
	surveying bool
	foreseen  []swap.Credential
	// presetLogins are the oauth credentials of presets, which are read after all that the user has written.
	presetLogins   []statement
	inPresetLogins bool
}

type origin struct {
	at     position
	preset bool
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
	survey := l.newParser(l.Host())
	survey.surveying = true
	survey.readMain()

	p := l.newParser(survey.policy.host)
	p.foreseen = survey.policy.Credentials
	p.readMain()
	p.finish()
	errs := make([]error, len(p.problems))
	for i, problem := range p.problems {
		errs[i] = problem
	}
	return p.policy, errors.Join(errs...)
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
	return &parser{
		Loader:     l,
		named:      map[string]position{},
		verbs:      map[spelling]firewall.Pattern{},
		expansions: map[spelling][]string{},
		policy: &Policy{
			Routes:        protocols.Routes{},
			GuestFiles:    map[string]string{},
			Settings:      Settings{AskTimeout: 2 * time.Minute, TraceSize: 128 << 20, Machine: defaultMachine(), modelHosts: presetModelHosts()},
			stamps:        map[string]stamp{},
			registryRoots: map[protocols.Endpoint][]string{},
			host:          host,

			projectGoModules: sync.OnceValue(func() []string { return registry.GoModules(l.Project) }),
		},
	}
}

// readMain reads the user's policy, or else the built-in one.
func (p *parser) readMain() {
	path := p.Path
	if path == "" && p.Text != "" {
		p.parse("policy", "/", p.Text)
		return
	}
	if path == "" {
		path = p.configured()
	}
	if path == "" {
		p.parse("builtin", "/", builtin)
		return
	}
	p.policy.Path, _ = filepath.Abs(path) // if this fails, so does reading it
	p.readFile(path, position{})
}

// finish does what needs all of the user's statements, and adds the base rules.
func (p *parser) finish() {
	p.addPresetLogins()
	table := p.table(firewall.Rule{Source: "default", Text: "default deny"})
	p.crossCheck(firewall.New(table, nil))
	p.checkCommands()
	if len(p.problems) == 0 {
		p.warnOfIdlePresets(table)
	}
	p.policy.ruleSet = ruleSet{own: p.rules, fallback: cmp.Or(p.fallback, &firewall.Rule{}).Verdict}
	p.policy.ruleSet.base = p.readBase()
	p.policy.Firewall = firewall.New(table, p.policy.ruleSet.base)
	p.policy.findCheckKey()
	p.warnOfUnused()
	p.policy.Hash = p.policy.hash()
}

// configured returns the workspace's policy in the config folder, or "".
func (p *parser) configured() string {
	for _, name := range []string{p.Workspace, "default"} {
		if path := filepath.Join(p.Dirs.Config, name+".rules"); p.watch(path) {
			return path
		}
	}
	return ""
}

// watch notes a file that the policy depends on, and reports whether there may be one.
func (p *parser) watch(path string) bool {
	path, _ = filepath.Abs(path)
	p.policy.stamps[path] = stampOf(path)
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (p *parser) readBase() *firewall.Table {
	if p.Base == "" || !p.watch(p.Base) {
		return nil
	}
	p.inBase, p.rules, p.origins, p.fallback = true, nil, nil, nil
	p.readFile(p.Base, position{})
	// Base rules that only forbid are a list of exceptions: with "deny" for a default, they would forbid everything.
	fallback := firewall.Rule{Verdict: firewall.Allow, Source: filepath.Base(p.Base), Text: "default allow"}
	if slices.ContainsFunc(p.rules, func(r firewall.Rule) bool { return r.Verdict == firewall.Allow }) {
		fallback.Verdict, fallback.Text = firewall.Deny, "default deny"
	}
	return p.table(fallback)
}

// read returns a file's text, and notes it as part of the policy.
func (p *parser) read(path string) (string, error) {
	if p.Text != "" && path == p.Path {
		return p.Text, nil
	}
	p.watch(path)
	data, err := home.ReadRegular(os.OpenFile, path, maxFileSize)
	if err != nil {
		return "", err
	}
	if p.sizeSum += len(data); p.sizeSum > maxFileSize {
		return "", fmt.Errorf("with it, the policy's files pass the limit of %d MiB in all", maxFileSize>>20)
	}
	content, err := text.Decode(data)
	if absolute, _ := filepath.Abs(path); err == nil && !p.inBase {
		p.policy.files = append(p.policy.files, file{absolute, content})
	}
	return content, err
}

// readFile parses a policy file. from is the include statement, if there is one.
func (p *parser) readFile(path string, from position) {
	absolute, _ := filepath.Abs(path)
	resolved := hostpath.Real(absolute)
	if slices.Contains(p.open, resolved) {
		p.fail(problem(from, "%s includes itself", path))
		return
	}
	if len(p.open) > maxNesting {
		p.fail(problem(from, "includes are nested deeper than the limit of 1,000 levels"))
		return
	}
	content, err := p.read(path)
	if err != nil {
		p.fail(problem(from, "the policy %s cannot be read: %v", path, err))
		return
	}
	p.open = append(p.open, resolved)
	p.parse(path, filepath.Dir(path), content)
	p.open = p.open[:len(p.open)-1]
}

func (p *parser) parse(name, dir, content string) {
	at, empty := position{file: name, column: 1}, true
	for line := range strings.Lines(content) {
		at.line++
		if len(p.problems) >= maxProblems || p.lineSum > maxLines || p.sizeSum > maxFileSize {
			return
		}
		if err := p.count(line, at); err != nil {
			p.fail(err)
			return
		}
		words, err := split(strings.TrimSuffix(line, "\n"), at)
		if len(words) > 0 {
			err = p.statement(statement{words: words, dir: dir, included: len(p.open) > 1})
		}
		p.fail(err)
		empty = empty && words == nil && err == nil
	}
	if empty {
		p.fail(problem(position{name, 1, 1}, `the policy is empty; to refuse everything, write "default deny"`))
	}
}

// count holds the next line to the limits.
func (p *parser) count(line string, at position) *Problem {
	if p.lineSum++; p.lineSum > maxLines {
		return problem(at, "the policy is longer than the limit of 100,000 lines, with those of its includes and presets")
	} else if len(line) > maxLineSize {
		return problem(at, "this line is longer than the limit of %d KiB", maxLineSize>>10)
	}
	return nil
}

func (p *parser) include(s statement) *Problem {
	if err := s.needs(1, 1, "include FILE"); err != nil {
		return err
	}
	p.readFile(s.relative(s.words[1].text), s.words[1].at)
	return nil
}

func (p *parser) fail(err *Problem) {
	if err != nil && len(p.problems) < maxProblems {
		p.problems = append(p.problems, err)
	}
}

func (p *parser) warn(warning *Problem) {
	if len(p.policy.Warnings) < maxProblems {
		p.policy.Warnings = append(p.policy.Warnings, warning)
	}
}

// emit adds a statement to what Print shows.
func (p *parser) emit(s statement, text string) {
	note := s.source()
	if s.preset != "" {
		note += " (use " + s.preset + ")"
	}
	if p.inBase {
		text = "# base: " + text
	}
	p.policy.lines = append(p.policy.lines, line{text, note})
}

// once refuses a second statement about the same thing.
func (p *parser) once(what string, at position) *Problem {
	if first, again := p.named[what]; again {
		return problem(at, "%s is already given at %s:%d", what, first.file, first.line)
	}
	p.named[what] = at
	return nil
}
