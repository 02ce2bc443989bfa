package workspace

import (
	"errors"
	"os"
	"testing"

	"verbot/internal/host/home"
)

func TestStoredWorkspacesAreKnown(t *testing.T) {
	for file, want := range map[string][3]string{
		"workspace-v1.json":       {"/srv/shop", "", ""},
		"workspace-files-v1.json": {"/srv/shop", "/srv/policies/team.rules", "/srv/traces/shop.jsonl"},
	} {
		w := &Workspace{Name: "shop", Dirs: home.Dirs{State: t.TempDir()}}
		sample, err := os.ReadFile("../../testdata/formats/" + file)
		if err := errors.Join(err, home.WriteFile(w.statePath(), sample)); err != nil {
			t.Fatal(err)
		}
		known, err := w.Known()
		if err != nil || len(known) != 1 {
			t.Fatalf("%s: %v, %v", file, known, err)
		}
		if got := [3]string{known[0].Project.Root, known[0].PolicyPath, known[0].TracePath}; got != want {
			t.Errorf("%s: got %q", file, got)
		}
	}
}
