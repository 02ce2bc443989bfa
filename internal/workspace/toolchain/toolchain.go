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

// A Host is where to look. Its paths are resolved, but for Path.
type Host struct {
	Home string
	Path []string
	// Writable are the folders that a guest can write to. Nothing that they lead to is trusted.
	Writable []string
	// Private are the folders that must never be shown whole.
	Private []string
}

// A View is what to show, read-only.
type View struct {
	Mounts []vm.Mount
	Links  []vm.Link
	// Secrets are files inside the mounts that have to be hidden.
	Secrets  []string
	Warnings []string

	host  Host
	shown []string // the folders that need nothing more
	seen  map[string]bool
	links hostpath.Memo
	modes map[string]fs.FileMode
	// searches will each give the secrets in one folder.
	searches []chan []string
}

// Find returns what the programs on the PATH need.
func (h Host) Find() *View {
	v := &View{host: h, shown: vm.SystemDirs(), seen: map[string]bool{}, links: hostpath.Memo{}, modes: map[string]fs.FileMode{}}
	v.managers()
	for _, dir := range h.Path {
		if !filepath.IsAbs(dir) {
			continue
		}
		if resolved, ok := v.follow(dir); ok {
			v.programs(resolved)
		}
	}
	for _, search := range v.searches {
		v.Secrets = append(v.Secrets, <-search...)
	}
	// A path that was found early may lie in a folder that was found later.
	v.Mounts = slices.DeleteFunc(v.Mounts, func(m vm.Mount) bool { return hostpath.Within(filepath.Dir(m.Path), v.shown...) })
	v.Links = slices.DeleteFunc(v.Links, func(l vm.Link) bool { return hostpath.Within(l.Path, v.shown...) })
	return v
}

// follow resolves a path that exists and that no guest controls, and shows the links on its way.
func (v *View) follow(path string) (string, bool) {
	resolved, links := v.links.Follow(path)
	if v.mode(resolved) == absent || hostpath.Within(resolved, v.host.Writable...) ||
		slices.ContainsFunc(links, func(l hostpath.Link) bool { return hostpath.Within(l.Path, v.host.Writable...) }) {
		return "", false
	}
	for _, l := range links {
		if v.first("link " + l.Path) {
			v.Links = append(v.Links, vm.Link(l))
		}
	}
	return resolved, true
}

// absent is the mode of what cannot be reached.
const absent = fs.ModeIrregular

// mode returns that of what a path leads to.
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

func (v *View) first(key string) bool {
	seen := v.seen[key]
	v.seen[key] = true
	return !seen
}

// isBroad reports whether a folder is a place for many things, and not one tool's own.
func (v *View) isBroad(dir string) bool {
	holds := func(path string) bool { return hostpath.Within(path, dir) }
	return strings.Count(dir, "/") < 2 || holds(v.host.Home) || holds(v.host.Home+"/.local/share") || holds(v.host.Home+"/.config") ||
		slices.ContainsFunc(v.host.Private, holds) || slices.ContainsFunc(v.host.Writable, holds)
}

// show mounts a file or a folder whole.
func (v *View) show(path string) {
	resolved, ok := v.follow(path)
	if !ok || hostpath.Within(resolved, v.shown...) || hostpath.Within(resolved, v.host.Private...) || !v.first("mount "+resolved) {
		return
	}
	switch mode := v.mode(resolved); {
	case mode.IsDir() && !v.isBroad(resolved):
		v.shown = append(v.shown, resolved)
		search := make(chan []string, 1)
		go func() { search <- findSecrets(resolved) }()
		v.searches = append(v.searches, search)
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
	entries, _ := os.ReadDir(root) // as in programs
	folders := 1
	for _, e := range entries {
		if !e.IsDir() {
			look(root, e.Name())
		} else if folders++; folders <= maxFolders {
			dir := filepath.Join(root, e.Name())
			for _, name := range names(dir) {
				look(dir, name)
			}
		}
	}
	return found
}

// names lists a folder at less cost than os.ReadDir, in no order.
func names(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	list, _ := f.Readdirnames(0) // as in programs
	return list
}

// A folder with this many entries, all of them programs, is mounted whole. A smaller one is shown entry by
// entry, which leaves the guest free to install its own programs beside them.
const manyPrograms = 32

// programs shows the programs in a folder, and what they need.
func (v *View) programs(dir string) {
	// The system's own folders hold thousands of programs, and only those of /usr/local link into a home.
	if hostpath.Within(dir, vm.SystemDirs()...) && !hostpath.Within(dir, "/usr/local") || !v.first("programs "+dir) {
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
		v.show(dir)
	}
	for _, path := range wanted {
		v.program(path, dir)
	}
	v.installation(dir)
}

var codeSuffixes = []string{".js", ".mjs", ".cjs", ".py", ".rb", ".pl", ".sh", ".bash", ".jar", ".so", ".wasm", ".node"}

// isCode reports whether a path leads to a program, or to code that one may load.
func (v *View) isCode(path string) bool {
	name, mode := filepath.Base(path), v.mode(path)
	if !mode.IsRegular() || secrets.Likely(name) {
		return false
	}
	return mode&0o111 != 0 || name[0] != '.' && slices.Contains(codeSuffixes, filepath.Ext(name)) && secrets.In(path) == ""
}

// program shows one program of a folder, the package that it links into, and its interpreter.
func (v *View) program(path, from string) {
	resolved, ok := v.follow(path)
	if !ok || hostpath.Within(resolved, vm.SystemDirs()...) || !v.first("program "+resolved) {
		return
	}
	dir := filepath.Dir(resolved)
	if modules, _, found := strings.Cut(resolved, "/node_modules/"); found {
		v.show(modules + "/node_modules")
	} else if dir != from && isBinDir(dir) {
		v.programs(dir)
	} else if dir != from && v.isApplication(dir) {
		v.allBut(dir)
	} else if dir != from {
		v.libraries(dir)
	}
	v.show(resolved)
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
	for _, next := range v.launched(script) {
		if v.isCode(next) {
			v.program(next, "")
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

// launched returns a script's interpreter, and the programs that its exec lines name by their whole path.
func (v *View) launched(script string) []string {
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
			if filepath.IsAbs(path) && v.first("launched "+path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
