package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
	"verbot/swap/secrets"
)

// isApplication reports whether a folder is one that an installer has unpacked a program into.
func (v *View) isApplication(dir string) bool {
	local := v.host.Home + "/.local/"
	return hostpath.Within(filepath.Dir(dir), local+"share", local+"lib", local+"opt", v.host.Home+"/opt")
}

// toolchainMarks are files that only the root of an unpacked toolchain has: Go, a JDK, conda, a Python
// environment, Maven, Gradle, Google's SDK.
var toolchainMarks = []string{
	"pkg/tool", "lib/modules", "jre/lib", "conda-meta", "pyvenv.cfg", "bin/m2.conf", "init.d/readme.txt", "lib/googlecloudsdk",
}

// installation shows what the programs in a folder find relative to themselves.
func (v *View) installation(dir string) {
	prefix := filepath.Dir(dir)
	switch {
	case !isBinDir(dir):
		v.libraries(dir)
	case prefix == v.host.Home+"/.local":
		v.showEach(prefix, "lib", "lib64", "libexec")
	case slices.ContainsFunc(toolchainMarks, func(mark string) bool { return hostpath.Exists(filepath.Join(prefix, mark)) }):
		v.allBut(prefix)
	default:
		v.libraries(prefix)
	}
}

func (v *View) libraries(dir string) {
	if !v.isBroad(dir) {
		v.showEach(dir, "lib", "lib64", "libexec", "include", "share", "node_modules", "package.json")
	}
}

func (v *View) showEach(dir string, names ...string) {
	for _, name := range names {
		if path := filepath.Join(dir, name); hostpath.Exists(path) {
			v.show(path)
		}
	}
}

// allBut shows a tool's own folder, but for what is hidden, private, or named like a secret or a setting.
func (v *View) allBut(dir string) {
	if v.isBroad(dir) || !v.first("all "+dir) {
		return
	}
	entries, _ := os.ReadDir(dir) // as in programs
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		info, err := e.Info()
		switch name := strings.ToLower(e.Name()); {
		case err != nil, name[0] == '.', name == "etc", secrets.Likely(name):
		case name == "conf" || name == "config":
			v.allBut(path)
		case info.Mode().Type() == fs.ModeSymlink && !hostpath.Within(hostpath.Real(path), dir):
		case info.Mode().IsRegular() && info.Mode()&0o111 == 0 && (info.Mode()&0o044 == 0 || namesSecret(name) || secrets.In(path) != ""):
		default:
			v.show(path)
		}
	}
}

func namesSecret(name string) bool {
	return slices.ContainsFunc([]string{"secret", "token", "credential", "password", "auth", ".key", ".db", ".sqlite"},
		func(part string) bool {
			return strings.Contains(name, part)
		})
}
