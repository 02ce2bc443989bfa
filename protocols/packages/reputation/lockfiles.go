package reputation

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"verbot/internal/host/home"
	"verbot/protocols"
)

const maxLockFile = 32 << 20

// LockedReleases returns the releases of an ecosystem that the lock files at a project's root name. They are only
// a guess at what will be downloaded, so a file that cannot be read is skipped.
func LockedReleases(project, kind string) []Release {
	root, err := os.OpenRoot(project)
	if err != nil {
		return nil
	}
	defer root.Close()
	read := func(name string) string {
		content, _ := home.ReadText(root.OpenFile, name, maxLockFile)
		return content
	}
	switch kind {
	case "npm":
		return append(parsePackageLock(read("package-lock.json")), parseYarnOrPnpmLock(read("yarn.lock")+"\n"+read("pnpm-lock.yaml"))...)
	case "golang":
		return parseGoSum(read("go.sum"))
	case "cargo":
		return parseTOMLLock(kind, read("Cargo.lock"))
	case "pypi":
		return parseTOMLLock(kind, cmp.Or(read("uv.lock"), read("poetry.lock"), read("pdm.lock")))
	}
	return nil
}

func parsePackageLock(content string) (releases []Release) {
	var lock struct {
		Packages map[string]struct{ Name, Version string }
	}
	if json.Unmarshal([]byte(content), &lock) != nil {
		return nil
	}
	const folder = "node_modules/"
	for path, p := range lock.Packages {
		if i := strings.LastIndex(path, folder); i >= 0 && p.Version != "" {
			releases = append(releases, Release{Kind: "npm", Name: cmp.Or(p.Name, path[i+len(folder):]), Version: p.Version})
		}
	}
	return releases
}

// npmEntry matches pnpm's "  name@1.0.0:", and Yarn's "name@^1:" with the version on the next line.
var npmEntry = protocols.LazyRegexp(`(?m)^(?:  )?['"/]?((?:@[\w.-]+/)?[\w.-]+)@(?:.*:\n  version:? "?(\d[\w.+-]*)|(\d[\w.+-]*))`)

func parseYarnOrPnpmLock(content string) (releases []Release) {
	for _, m := range npmEntry().FindAllStringSubmatch(content, -1) {
		releases = append(releases, Release{Kind: "npm", Name: m[1], Version: m[2] + m[3]})
	}
	return releases
}

func parseGoSum(content string) (releases []Release) {
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		if len(fields) == 3 && !strings.HasSuffix(fields[1], "/go.mod") {
			releases = append(releases, Release{Kind: "golang", Name: fields[0], Version: fields[1]})
		}
	}
	return releases
}

func parseTOMLLock(kind, content string) (releases []Release) {
	var lock struct {
		Package []struct{ Name, Version string }
	}
	if toml.Unmarshal([]byte(content), &lock) != nil {
		return nil
	}
	for _, p := range lock.Package {
		if p.Version != "" {
			releases = append(releases, Release{Kind: kind, Name: p.Name, Version: p.Version})
		}
	}
	return releases
}
