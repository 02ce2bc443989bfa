package registry

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"verbot/internal/host/home"
)

const (
	// maxFolders bounds the search for nested modules, which runs at each start of a workspace.
	maxFolders    = 10_000
	maxGoFileSize = 16 << 20
)

// GoModules returns the paths of the modules that a project's go.mod, go.sum, go.work and go.work.sum files name,
// those of nested modules too. It reads nothing outside the project, and skips a file that go could not read either.
func GoModules(project string) []string {
	root, err := os.OpenRoot(project)
	if err != nil {
		return nil
	}
	defer root.Close()

	var modules []string
	queue := []string{"."}
	for i := 0; i < len(queue) && i < maxFolders; i++ {
		entries, _ := fs.ReadDir(root.FS(), queue[i]) // what could be read is used
		for _, entry := range entries {
			name := path.Join(queue[i], entry.Name())
			if entry.IsDir() && mayHoldModules(entry.Name()) {
				queue = append(queue, name)
			}
			modules = append(modules, modulesIn(root, name)...)
		}
	}
	modules = slices.DeleteFunc(modules, func(path string) bool { return module.CheckPath(path) != nil })
	slices.Sort(modules)
	return slices.Compact(modules)
}

// mayHoldModules leaves out the folders that hold other people's code, such as a module cache.
func mayHoldModules(folder string) bool {
	isOthers := slices.Contains([]string{".git", ".venv", "node_modules", "vendor", "testdata"}, folder)
	return !isOthers && !strings.Contains(folder, "@v")
}

// modulesIn returns the module paths in a file, if it is one of go's.
func modulesIn(root *os.Root, name string) (modules []string) {
	base := path.Base(name)
	if !slices.Contains([]string{"go.mod", "go.sum", "go.work", "go.work.sum"}, base) {
		return nil
	}
	content, err := home.ReadText(root.OpenFile, name, maxGoFileSize)
	if err != nil {
		return nil
	}
	if path.Ext(base) == ".sum" {
		for line := range strings.Lines(content) {
			if fields := strings.Fields(line); len(fields) == 3 {
				modules = append(modules, fields[0])
			}
		}
		return modules
	}
	// The lax parser takes the directives of later versions of go, and those of go.work. It keeps replace only as syntax.
	file, err := modfile.ParseLax(name, []byte(content), nil)
	if err != nil {
		return nil
	}
	if file.Module != nil {
		modules = append(modules, file.Module.Mod.Path)
	}
	for _, required := range file.Require {
		modules = append(modules, required.Mod.Path)
	}
	for _, statement := range file.Syntax.Stmt {
		switch s := statement.(type) {
		case *modfile.Line:
			modules = append(modules, replacement(s))
		case *modfile.LineBlock:
			for _, line := range s.Line {
				modules = append(modules, replacement(line))
			}
		}
	}
	return modules
}

// replacement returns what follows the arrow of a replace directive, or "".
func replacement(line *modfile.Line) string {
	arrow := slices.Index(line.Token, "=>")
	if arrow < 0 || arrow+1 == len(line.Token) {
		return ""
	}
	return strings.Trim(line.Token[arrow+1], `"`)
}
