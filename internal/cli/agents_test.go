package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAnAgentSignsInAndOutByItsOwnCommand(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"VERBOT_HOME", "CODEX_HOME", "PATH"} {
		t.Setenv(name, dir)
	}
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	cmd.SetOut(&strings.Builder{})
	err := loginAgent(cmd, "codex")
	if err == nil || !strings.Contains(err.Error(), "not on the host's PATH") {
		t.Errorf("with no program: %v", err)
	}
	const signIn = `echo '{"tokens":{"access_token":"a"}}' >"$CODEX_HOME/auth.json"`
	for _, step := range []struct {
		run          func(*cobra.Command, string) error
		script, want string
	}{
		{loginAgent, "exit 3", "codex has failed"},
		{loginAgent, "true", "has left no"},
		{loginAgent, `[ "$3" = login ] && ` + signIn, ""},
		{logoutAgent, "true", "has left its login behind"},
		{logoutAgent, `[ "$3" = logout ] && rm "$CODEX_HOME/auth.json"`, ""},
	} {
		if err := os.WriteFile(filepath.Join(dir, "codex"), []byte("#!/bin/sh\n"+step.script), 0o700); err != nil {
			t.Fatal(err)
		}
		err := step.run(cmd, "codex")
		if (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
			t.Errorf("%s: got %v, want %q", step.script, err, step.want)
		}
	}
}
