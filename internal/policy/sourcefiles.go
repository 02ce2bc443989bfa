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

// SourceFiles returns the files that decide what a credential is: those that it is read from, and those that its command names.
// They need not exist.
func (p *Policy) SourceFiles() []string {
	paths := slices.Clone(p.SecretFiles)
	for _, from := range p.sources() {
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

// sources returns every place from which the policy has a secret read.
func (p *Policy) sources() (all []swap.Source) {
	for _, c := range p.Credentials {
		if signIn, ok := c.Source.(*swap.SignIn); ok {
			c.Source = signIn.Seed
		}
		all = append(all, c.Source)
	}
	for _, server := range p.MCPServers {
		if server.Program == nil {
			continue
		}
		for _, from := range server.Program.Secrets {
			all = append(all, from)
		}
	}
	if p.packageCheck != nil {
		all = append(all, p.packageCheck.Key)
	}
	return all
}

// checkCommands warns of a command that names a folder in which the guest can write, since only files can be kept from it.
func (p *parser) checkCommands() {
	for i, c := range p.policy.Credentials {
		command, _ := c.Source.(source.Command)
		for _, path := range command.Paths() {
			info, err := os.Stat(path)
			if !p.NoGuest && err == nil && info.IsDir() && hostpath.Through(filepath.Clean(path), p.policy.host.Avoid...) {
				p.warn(problem(p.credentialAt[i], "a guest can write to %s; if the command reads or runs a file there, name it by its full path", path))
			}
		}
	}
}
