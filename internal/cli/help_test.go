package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	walk(Root(), func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a summary, and an example of itself", cmd.CommandPath())
		}
	})
}

func TestExamplesUseFlagsThatExist(t *testing.T) {
	root := Root()
	walk(root, func(owner *cobra.Command) {
		for line := range strings.Lines(owner.Example) {
			_, rest, _ := strings.Cut(line, "verbot ")
			rest, _, _ = strings.Cut(rest, " -- ")
			rest, _, _ = strings.Cut(rest, " | ")
			cmd, args, err := root.Find(strings.Fields(rest))
			if err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			for _, arg := range args {
				if name, ok := strings.CutPrefix(arg, "--"); ok && cmd.Flag(name) == nil {
					t.Errorf("%s: there is no flag %s", line, arg)
				}
			}
		}
	})
}
