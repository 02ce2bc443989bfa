package packages

import (
	"os"
	"path/filepath"
	"slices"

	"verbot/internal/host/hostpath"
	"verbot/protocols/discovery"
)

// ecosystemFiles have a preset each, and the files that show that a project needs it.
var ecosystemFiles = []struct {
	preset, title string
	files         []string
}{
	{"npm", "npm's", []string{
		"package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb", "package.json",
	}},
	{"pypi", "Python's", []string{
		"uv.lock", "poetry.lock", "Pipfile.lock", "pdm.lock", "pylock.toml", "requirements.txt", "pyproject.toml",
	}},
	{"go", "Go's", []string{"go.sum", "go.mod", "go.work"}},
	{"crates", "Rust's", []string{"Cargo.lock", "Cargo.toml"}},
	{"maven", "Maven's", []string{"pom.xml"}},
	{"gradle", "Gradle's", []string{"gradle.lockfile", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}},
	{"node", "Node's own", []string{".nvmrc", ".node-version"}},
	{"rust", "rustup's", []string{"rust-toolchain.toml", "rust-toolchain"}},
}

func discoverRegistries(f *discovery.Finder) {
	discoverNPMRegistries(f)
	discoverEcosystems(f)
}

// discoverEcosystems goes by the files' names alone: the hosts are those that the user's own tools are set to use.
func discoverEcosystems(f *discovery.Finder) {
	dirs := packageFolders(f)
	for _, e := range ecosystemFiles {
		i := slices.IndexFunc(e.files, func(file string) bool {
			return slices.ContainsFunc(dirs, func(dir string) bool { return hostpath.Exists(filepath.Join(dir, file)) })
		})
		o := discovery.Offer{
			ID: "packages:" + e.preset, About: e.title + " packages", Ticked: true, Lines: []string{"use " + e.preset + " read-only"},
		}
		if i >= 0 {
			o.About += ", for the project's " + e.files[i]
		}
		if i >= 0 || e.preset == "npm" && hostpath.Exists(npmrcPath(f)) {
			f.Offer(o)
		}
	}
}

// packageFolders returns the project's root and the folders in it.
func packageFolders(f *discovery.Finder) []string {
	root, err := os.Open(f.Project)
	if err != nil {
		return nil // there is no project
	}
	defer root.Close()
	dirs := []string{f.Project}
	entries, _ := root.ReadDir(1000) // what could be read is used
	for _, e := range entries {
		if e.IsDir() && e.Name()[0] != '.' && e.Name() != "node_modules" {
			dirs = append(dirs, filepath.Join(f.Project, e.Name()))
		}
	}
	return dirs
}
