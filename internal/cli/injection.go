package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/injection"
	"verbot/internal/workspace"
)

func injectionCommand() *cobra.Command {
	var name string
	var asJSON bool
	list := &cobra.Command{
		Use: "list", Short: "List the tool results that have been refused or released", Example: "  verbot injection list --json",
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return listInjections(cmd, name, asJSON) },
	}
	jsonLinesFlag(list, &asJSON)
	allow := &cobra.Command{
		Use: "allow ID", Short: "Let a tool result go to the model from now on", Example: "  verbot injection allow 3f9a1c07be42",
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return releaseInjection(cmd, name, args[0]) },
	}
	for _, cmd := range []*cobra.Command{list, allow} {
		cmd.Flags().StringVarP(&name, "workspace", "w", "", "the workspace's `name` (default: all)")
	}
	return commandGroup("injection", "Review suspected prompt injections, and fetch the classifier", list, allow,
		injectionDownloadCommand())
}

// eachLedger visits that of every workspace, or of the one that is named.
func eachLedger(name string, visit func(workspace string, ledger injection.Ledger) error) error {
	dirs, err := home.Find()
	if err != nil {
		return err
	}
	list, err := workspace.List(dirs)
	for _, s := range list {
		if err == nil && (name == "" || name == s.Name) {
			err = visit(s.Name, (&workspace.Workspace{Name: s.Name, Dirs: dirs}).Injections())
		}
	}
	return err
}

func listInjections(cmd *cobra.Command, name string, asJSON bool) error {
	type row struct {
		Workspace string `json:"workspace"`
		injection.Entry
	}
	var rows []row
	err := eachLedger(name, func(workspace string, ledger injection.Ledger) error {
		entries, err := ledger.List()
		for _, e := range entries {
			e.Passage = text.Printable(e.Passage)
			rows = append(rows, row{workspace, e})
		}
		return err
	})
	if err != nil {
		return err
	}
	return printRows(cmd.OutOrStdout(), asJSON, rows, "ID\tWORKSPACE\tTIME\tSTATE\tTOOL\tPASSAGE", func(r row) []string {
		state := "refused"
		if r.Released {
			state = "released"
		}
		return []string{r.ID, r.Workspace, r.Time.Local().Format(time.DateTime), state, r.Tool, r.Passage}
	})
}

func releaseInjection(cmd *cobra.Command, name, id string) error {
	missing := fmt.Errorf("no refused result has the id %q; see verbot injection list", id)
	err := eachLedger(name, func(workspace string, ledger injection.Ledger) error {
		found, err := ledger.Release(id)
		if found && err == nil {
			missing = nil
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s passes from now on in workspace %s\n", id, workspace)
		}
		return err
	})
	if err != nil {
		return err
	}
	return missing
}
