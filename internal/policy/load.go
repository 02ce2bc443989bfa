package policy

import (
	_ "embed"
	"path/filepath"
	"slices"

	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/seal"
	"verbot/protocols/spec"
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
	// Protocols are the ones that a policy may name.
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

	// guestWritable are the folders that a running guest can write to, whatever the policy now says.
	guestWritable []string
	// workspaceState is what protocols keep across reloads of a running workspace's policy.
	workspaceState *spec.State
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
// It reads the text twice, since some statements depend on later ones. Presets depend on the credentials, and
// anything that runs a program or trusts a file depends on which folders a guest can write to.
// The first pass reads only credentials and shares, and runs nothing.
func (l Loader) load() (*Policy, error) {
	first := l.newParser(l.Runner())
	first.firstPass = true
	first.readMain()

	p := l.newParser(first.policy.Host)
	p.allCredentials = first.policy.Credentials
	p.readMain()
	p.finish()
	return p.policy, p.err()
}

// Runner returns the runner of programs on the host, which avoids the project and every guest's home. A loaded policy's runner
// also avoids its writable shares.
func (l Loader) Runner() *hostcmd.Runner {
	avoid := slices.Clone(l.guestWritable)
	if avoid == nil {
		avoid = []string{l.Project, hostpath.Real(l.Dirs.Workspaces())}
	}
	return &hostcmd.Runner{Avoid: avoid, Seals: seal.Store{Dir: filepath.Join(l.Dirs.State, "seals")}}
}
