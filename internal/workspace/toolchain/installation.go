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

// toolchainMarkers are files that only the root of an unpacked toolchain has: Go, a JDK, conda, a Python
// environment, Maven, Gradle, Google's SDK.
var toolchainMarkers = []string{
	"pkg/tool", "lib/modules", "jre/lib", "conda-meta", "pyvenv.cfg", "bin/m2.conf", "init.d/readme.txt", "lib/googlecloudsdk",
}

// addInstallation mounts what the programs in a folder load relative to their own location.
func (v *View) addInstallation(dir string) {
	prefix := filepath.Dir(dir)
	switch {
	case !isBinDir(dir):
		v.addLibraries(dir)
	case prefix == v.host.Home+"/.local":
		v.mountEach(prefix, "lib", "lib64", "libexec")
	case slices.ContainsFunc(toolchainMarkers, func(mark string) bool { return hostpath.Exists(filepath.Join(prefix, mark)) }):
		v.mountExceptSecrets(prefix)
	default:
		v.addLibraries(prefix)
	}
}

func (v *View) addLibraries(dir string) {
	if !v.isSharedFolder(dir) {
		v.mountEach(dir, "lib", "lib64", "libexec", "include", "share", "node_modules", "package.json")
	}
}

func (v *View) mountEach(dir string, names ...string) {
	for _, name := range names {
		if path := filepath.Join(dir, name); hostpath.Exists(path) {
			v.mount(path)
		}
	}
}

// mountExceptSecrets mounts the entries of a tool's own folder, except those that are hidden, private, or named like a secret or a
// setting.
func (v *View) mountExceptSecrets(dir string) {
	if v.isSharedFolder(dir) || !v.firstVisit("all "+dir) {
		return
	}
	entries, _ := os.ReadDir(dir) // as in addPrograms
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		info, err := e.Info()
		name := strings.ToLower(e.Name())
		switch {
		case err != nil, name[0] == '.', name == "etc", secrets.Likely(name):
		case name == "conf" || name == "config":
			v.mountExceptSecrets(path)
		case info.Mode().Type() == fs.ModeSymlink && !hostpath.Within(hostpath.Real(path), dir):
		case info.Mode().IsRegular() && info.Mode()&0o111 == 0 && (info.Mode()&0o044 == 0 || hasSecretName(name) || secrets.In(path) != ""):
		default:
			v.mount(path)
		}
	}
}

func hasSecretName(name string) bool {
	parts := []string{"secret", "token", "credential", "password", "auth", ".key", ".db", ".sqlite"}
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}
