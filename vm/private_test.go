package vm

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"verbot/internal/host/hostpath"
)

func TestPrivateSearch(t *testing.T) {
	top := hostpath.Real(t.TempDir())
	for name, mode := range map[string]os.FileMode{
		"app/.env": 0o600, "app/readme": 0o644, "app/run": 0o700, "a/b/c/key": 0o640, "vault/notes": 0o644, "project/.env": 0o600,
		"tool/bin/tool": 0o700, "tool/settings": 0o600, "lib/node_modules/x/index.js": 0o600, "bin/other": 0o755,
		"a/b/c/d/too-deep": 0o600, "lib/gems/x/x.rb": 0o640,
	} {
		path := filepath.Join(top, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, mode), os.Chmod(path, mode))
		if err != nil {
			t.Fatal(err)
		}
	}
	err := errors.Join(os.Chmod(top+"/vault", 0o700), os.Chmod(top+"/tool", 0o700), os.Symlink("../tool/bin/tool", top+"/bin/tool"))
	if err != nil {
		t.Fatal(err)
	}
	asked := Spec{Mounts: []Mount{{Path: top + "/project"}}}
	var hidden []string
	search := newPrivateSearch(top+"/bin", []subtree{{top + "/app", allLevels}}, []subtree{{top, 4}})
	for !search.done() {
		for _, g := range asked.exceptRequested(search.next(1)) {
			hidden = append(hidden, strings.TrimPrefix(g.Path, top))
		}
	}
	if want := []string{"/app/.env", "/vault", "/a/b/c/key"}; !slices.Equal(hidden, want) {
		t.Errorf("hidden are %q, want %q", hidden, want)
	}
}

// A guard on such a path would fail, and that ends the workspace.
func TestPrivateSearchSkipsWhatItCannotExamine(t *testing.T) {
	top, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer top.Close()
	tooLong := strings.Repeat(strings.Repeat("a", 200)+"/", 25)
	if err := top.MkdirAll(tooLong, 0o755); err != nil {
		t.Fatal(err)
	}
	if guards := newPrivateSearch("", []subtree{{top.Name(), allLevels}}).next(100); len(guards) != 0 {
		t.Errorf("%d paths are to be hidden, want none", len(guards))
	}
}
