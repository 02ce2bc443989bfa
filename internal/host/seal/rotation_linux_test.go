package seal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAnUntouchedRotationPasses(t *testing.T) {
	// A step between brackets happens while the file is being hidden.
	for steps, passes := range map[string]bool{
		"rename hide":                          true,
		"rename":                               true,
		"write rename hide write hide":         true,
		"rename hide rename hide":              true,
		"[rename] hide":                        true,
		"remove write trust hide rename hide":  true,
		"rename write hide trust hide rename":  true,
		"rename write hide":                    false,
		"rename link hide":                     false,
		"rename [write]":                       false,
		"[rename] write hide":                  false,
		"rename rename hide":                   false,
		"remove write hide":                    false,
		"remove hide rename hide":              false,
		"remove write hide rename hide rename": false,
	} {
		store, path := Store{t.TempDir()}, filepath.Join(t.TempDir(), "token")
		must(t, os.WriteFile(path, []byte("first"), 0o600))
		seal, err := store.Place("w", path, path)
		must(t, err)
		for step := range strings.FieldsSeq(steps) {
			if step == "hide" || step[0] == '[' {
				FollowRotations([]*Seal{seal}, func() { perform(t, store, path, strings.Trim(step, "[]")) })
			} else {
				perform(t, store, path, step)
			}
		}
		if err := seal.Lift(); (err == nil) != passes {
			t.Errorf("%s: got %v", steps, err)
		}
	}
}

func perform(t *testing.T, store Store, path, step string) {
	t.Helper()
	switch step {
	case "write":
		must(t, os.WriteFile(path, []byte("written"), 0o600))
	case "remove":
		must(t, os.Remove(path))
	case "rename":
		must(t, os.WriteFile(path+".new", []byte("renamed"), 0o600))
		must(t, os.Rename(path+".new", path))
	case "link":
		must(t, os.Link(path, path+".other"))
	case "trust":
		file, err := os.Stat(path)
		must(t, err)
		must(t, store.Accept(path, file))
	}
}
