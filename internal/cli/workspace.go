package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"verbot/internal/host/home"
	"verbot/internal/workspace"
)

const observeHelp = "forward what the rules would refuse, and trace it as such"

func runCommand() *cobra.Command {
	var at workspaceFlags
	var useVM, observe bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command in a workspace",
		Long: "Run a command in a workspace, which is started unless it is running already.\n" +
			"verbot exits as the command did, or with 125 for a failure of its own.",
		Example: "  verbot run -- bash\n  verbot run --policy team.rules --vm -- npm install",
		Args:    argCount(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ws, err := at.locate(cmd)
			if err != nil {
				return err
			}
			ws.VM, ws.Observe = useVM, observe
			code, err := ws.Run(args)
			return &exitError{code, err}
		},
	}
	at.allFlags(cmd)
	cmd.Flags().BoolVar(&useVM, "vm", false, "isolate in a virtual machine, as set isolation vm does")
	cmd.Flags().BoolVar(&observe, "observe", false, observeHelp)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func controlCommand(name, short string, act func(*workspace.Workspace) (string, error)) *cobra.Command {
	var at workspaceFlags
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  verbot " + name + " --workspace review",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ws, err := at.locate(cmd)
			if err != nil {
				return err
			}
			answer, err := act(ws)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), answer)
			}
			return err
		},
	}
	at.workspaceFlag(cmd)
	return cmd
}

func workspaceCommand() *cobra.Command {
	var asJSON bool
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the workspaces",
		Example: "  verbot workspace list --json",
		Args:    argCount(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return listWorkspaces(cmd, asJSON) },
	}
	jsonLinesFlag(list, &asJSON)
	return commandGroup("workspace", "List, reset and remove workspaces", list,
		changeCommand("reset [NAME]", 0, "Renew a workspace's system disk, and keep its home", (*workspace.Workspace).Reset),
		changeCommand("remove NAME", 1, "Delete a workspace's home, disks, placeholders and trace", (*workspace.Workspace).Remove))
}

func changeCommand(use string, least int, short string, change func(*workspace.Workspace) error) *cobra.Command {
	var at workspaceFlags
	cmd := &cobra.Command{Use: use, Short: short, Args: argCount(least, 1)}
	cmd.Example = "  verbot workspace " + cmd.Name() + " review"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			at.workspace = args[0]
			if at.workspace == "" {
				return errors.New("the workspace's name is empty")
			}
		}
		ws, err := at.locate(cmd)
		if err != nil {
			return err
		}
		return change(ws)
	}
	if least == 0 {
		at.workspaceFlag(cmd)
	}
	return cmd
}

func listWorkspaces(cmd *cobra.Command, asJSON bool) error {
	dirs, err := home.Find()
	if err != nil {
		return err
	}
	list, err := workspace.List(dirs)
	if err != nil {
		return err
	}
	for i := range list {
		list[i].Measure(dirs)
	}
	return printRows(cmd.OutOrStdout(), asJSON, list, "NAME\tSTATE\tHOME\tSYSTEM\tPROJECT", func(s workspace.Summary) []string {
		return []string{s.Name, s.State, formatSize(s.HomeBytes), formatSize(s.SystemBytes), s.Project}
	})
}
