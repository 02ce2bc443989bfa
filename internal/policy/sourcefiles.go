package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
	"verbot/swap"
	"verbot/swap/source"
)

// SourceFiles returns the files that determine the credentials: the ones that they are read from, and the ones that their
// commands name. The files need not exist.
func (p *Policy) SourceFiles() []string {
	paths := slices.Concat(p.SecretFiles, p.InputFiles)
	for _, from := range p.sources {
		if command, ok := from.(source.Command); ok {
			paths = append(paths, command.Paths()...)
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		info, err := os.Stat(path)
		holdsAnother := slices.ContainsFunc(paths, func(other string) bool { return strings.HasPrefix(other, path+"/") })
		isFolder := holdsAnother || err == nil && info.IsDir()
		return isFolder || hostpath.Within(hostpath.Real(path), p.LoginFolders...) // which are hidden whole
	})
}

// checkSources looks at what the guest could learn or change of each credential's source.
func (p *reviewer) checkSources() {
	for _, c := range p.policy.Credentials {
		at, from := p.firstSeen["credential "+c.Name], c.Source
		if signIn, ok := from.(*swap.SignIn); ok {
			from = signIn.Seed
		}
		switch from := from.(type) {
		case source.Env:
			if slices.Contains(p.policy.PassEnv, string(from)) {
				p.fail(problemAt(at, "set env would give the guest %s, which is the secret of credential %s", string(from), c.Name))
			}
		case source.Command:
			p.checkCommand(from, at)
		}
	}
}

// checkCommand warns of a command that names a folder in which the guest can write, since only files can be kept from it.
func (p *reviewer) checkCommand(command source.Command, at position) {
	for _, path := range command.Paths() {
		info, err := os.Stat(path)
		if !p.NoGuest && err == nil && info.IsDir() && hostpath.Through(filepath.Clean(path), p.policy.Host.Avoid...) {
			p.warn(problemAt(at, "a guest can write to %s; if the command reads or runs a file there, name it by its full path", path))
		}
	}
}
