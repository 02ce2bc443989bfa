// Package toolchain works out what a guest must see for the programs on the user's PATH to run. Tools are
// often installed beside their secrets, so it shows programs and their libraries, and not the folders around them.
package toolchain

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"verbot/internal/host/hostpath"
	"verbot/swap"
	"verbot/swap/secrets"
	"verbot/vm"
)

// A Host describes the machine to search. All its paths but those in Path are resolved.
type Host struct {
	Home string
	Path []string
	// Writable are the folders that a guest can write to. Nothing that they lead to is trusted.
	Writable []string
	// Private are the folders that must never be shown whole.
	Private []string
}

// A View is the part of the host to show the guest, read-only.
type View struct {
	Mounts []vm.Mount
	Links  []vm.Link
	// Secrets are files inside the mounts that have to be hidden.
	Secrets  []string
	Warnings []string

	host        Host
	mountedDirs []string // the folders that are mounted whole
	seen        map[string]bool
	links       hostpath.LinkCache
	modes       map[string]fs.FileMode
	// secretSearches each deliver the secret files of one mounted folder.
	secretSearches []chan []string
}

// Find returns what the programs on the PATH need.
func (h Host) Find() *View {
	v := &View{host: h, mountedDirs: vm.SystemDirs(), seen: map[string]bool{}, links: hostpath.LinkCache{}, modes: map[string]fs.FileMode{}}
	v.addVersionManagers()
	for _, dir := range h.Path {
		if !filepath.IsAbs(dir) {
			continue
		}
		if resolved, ok := v.follow(dir); ok {
			v.addPrograms(resolved)
		}
	}
	for _, search := range v.secretSearches {
		v.Secrets = append(v.Secrets, <-search...)
	}
	// A path that was found early may lie in a folder that was found later.
	v.Mounts = slices.DeleteFunc(v.Mounts, func(m vm.Mount) bool { return hostpath.Within(filepath.Dir(m.Path), v.mountedDirs...) })
	v.Links = slices.DeleteFunc(v.Links, func(l vm.Link) bool { return hostpath.Within(l.Path, v.mountedDirs...) })
	return v
}

// follow resolves a path, and adds the links on its way. It reports false if the path does not exist, or a guest controls it.
func (v *View) follow(path string) (string, bool) {
	resolved, links := v.links.Follow(path)
	if v.mode(resolved) == absent || hostpath.Within(resolved, v.host.Writable...) ||
		slices.ContainsFunc(links, func(l hostpath.Link) bool { return hostpath.Within(l.Path, v.host.Writable...) }) {
		return "", false
	}
	for _, l := range links {
		if v.firstVisit("link " + l.Path) {
			v.Links = append(v.Links, vm.Link(l))
		}
	}
	return resolved, true
}

// absent is the mode of what cannot be reached.
const absent = fs.ModeIrregular

// mode returns the mode of the file that a path leads to.
func (v *View) mode(path string) fs.FileMode {
	mode, known := v.modes[path]
	if !known {
		mode = absent
		if info, err := os.Stat(path); err == nil {
			mode = info.Mode()
		}
		v.modes[path] = mode
	}
	return mode
}

func (v *View) firstVisit(key string) bool {
	seen := v.seen[key]
	v.seen[key] = true
	return !seen
}

// isSharedFolder reports whether a folder holds many unrelated things, as a home does, rather than one tool.
func (v *View) isSharedFolder(dir string) bool {
	holds := func(path string) bool { return hostpath.Within(path, dir) }
	return strings.Count(dir, "/") < 2 || holds(v.host.Home) || holds(v.host.Home+"/.local/share") || holds(v.host.Home+"/.config") ||
		slices.ContainsFunc(v.host.Private, holds) || slices.ContainsFunc(v.host.Writable, holds)
}

// mount mounts a file or a folder whole.
func (v *View) mount(path string) {
	resolved, ok := v.follow(path)
	if !ok || hostpath.Within(resolved, v.mountedDirs...) || hostpath.Within(resolved, v.host.Private...) ||
		!v.firstVisit("mount "+resolved) {
		return
	}
	mode := v.mode(resolved)
	switch {
	case mode.IsDir() && !v.isSharedFolder(resolved):
		v.mountedDirs = append(v.mountedDirs, resolved)
		search := make(chan []string, 1)
		go func() { search <- findSecrets(resolved) }()
		v.secretSearches = append(v.secretSearches, search)
		fallthrough
	case mode.IsRegular():
		v.Mounts = append(v.Mounts, vm.Mount{Path: resolved})
	}
}

// findSecrets looks near the top of a folder, where tools keep their settings: pip.conf in a Python, npmrc in npm.
func findSecrets(root string) (found []string) {
	const maxFolders = 12
	look := func(dir, name string) {
		if secrets.Likely(name) && secrets.In(filepath.Join(dir, name)) != "" {
			found = append(found, filepath.Join(dir, name))
		}
	}
	entries, _ := os.ReadDir(root) // as in addPrograms
	folders := 1
	for _, e := range entries {
		if !e.IsDir() {
			look(root, e.Name())
			continue
		}
		folders++
		if folders <= maxFolders {
			dir := filepath.Join(root, e.Name())
			for _, name := range readNames(dir) {
				look(dir, name)
			}
		}
	}
	return found
}

// readNames lists a folder at less cost than os.ReadDir, in no order.
func readNames(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	list, _ := f.Readdirnames(0) // as in addPrograms
	return list
}

// A folder with this many entries, all of them programs, is mounted whole. A smaller one is shown entry by
// entry, which leaves the guest free to install its own programs beside them.
const manyPrograms = 32

// addPrograms shows the programs in a folder, and what they need.
func (v *View) addPrograms(dir string) {
	// The system's own folders hold thousands of programs, and only those of /usr/local link into a home.
	if hostpath.Within(dir, vm.SystemDirs()...) && !hostpath.Within(dir, "/usr/local") || !v.firstVisit("programs "+dir) {
		return
	}
	entries, _ := os.ReadDir(dir) // what we cannot list, the guest could not run
	var wanted []string
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if e.Type().IsRegular() {
			v.links[path] = ""
		}
		if v.isCode(path) {
			wanted = append(wanted, path)
		}
	}
	if len(wanted) == len(entries) && len(wanted) >= manyPrograms {
		v.mount(dir)
	}
	for _, path := range wanted {
		v.addProgram(path, dir)
	}
	v.addInstallation(dir)
}

var codeSuffixes = []string{".js", ".mjs", ".cjs", ".py", ".rb", ".pl", ".sh", ".bash", ".jar", ".so", ".wasm", ".node"}

// isCode reports whether a path leads to a program, or to code that one may load.
func (v *View) isCode(path string) bool {
	name := filepath.Base(path)
	mode := v.mode(path)
	if !mode.IsRegular() || secrets.Likely(name) {
		return false
	}
	return mode&0o111 != 0 || name[0] != '.' && slices.Contains(codeSuffixes, filepath.Ext(name)) && secrets.In(path) == ""
}

// addProgram shows one program of a folder, the package that it links into, and its interpreter.
func (v *View) addProgram(path, from string) {
	resolved, ok := v.follow(path)
	if !ok || hostpath.Within(resolved, vm.SystemDirs()...) || !v.firstVisit("program "+resolved) {
		return
	}
	dir := filepath.Dir(resolved)
	if modules, _, found := strings.Cut(resolved, "/node_modules/"); found {
		v.mount(modules + "/node_modules")
	} else if dir != from && isBinDir(dir) {
		v.addPrograms(dir)
	} else if dir != from && v.isApplication(dir) {
		v.mountExceptSecrets(dir)
	} else if dir != from {
		v.addLibraries(dir)
	}
	v.mount(resolved)
	script := scriptStart(resolved)
	if script == "" {
		return
	}
	for range swap.Tokens([]byte(script)) {
		v.Secrets = append(v.Secrets, resolved)
		v.Warnings = append(v.Warnings, path+
			" holds a token, so it is left out of the workspace; give the token by a credential line instead")
		return
	}
	for _, next := range v.execTargets(script) {
		if v.isCode(next) {
			v.addProgram(next, "")
		}
	}
}

func isBinDir(dir string) bool { return filepath.Base(dir) == "bin" || filepath.Base(dir) == "sbin" }

// scriptStart returns what follows the "#!" of a script, or "" for any other program.
func scriptStart(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // which saves os four system calls
	if err != nil {
		return ""
	}
	defer f.Close()
	var head [4096]byte
	n, _ := f.Read(head[:]) // an unreadable program needs nothing shown
	if rest, ok := bytes.CutPrefix(head[:n], []byte("#!")); ok {
		return string(rest)
	}
	return ""
}

// execTargets returns a script's interpreter, and the programs that its exec lines name by their whole path.
func (v *View) execTargets(script string) []string {
	var paths []string
	for line := range strings.Lines("exec " + script) {
		if !strings.Contains(line, "exec") {
			continue
		}
		if words := strings.Fields(line); len(words) > 1 && words[0] == "exec" {
			path := strings.Trim(words[1], `"'`)
			for _, home := range []string{"$HOME/", "${HOME}/", "~/"} {
				if rest, ok := strings.CutPrefix(path, home); ok {
					path = filepath.Join(v.host.Home, rest)
				}
			}
			if filepath.IsAbs(path) && v.firstVisit("launched "+path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
