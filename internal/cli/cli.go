// Package cli is the command line. It parses flags and prints; the work is done elsewhere.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/workspace"
)

// An exitError sets the exit status. With no error inside, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "verbot",
		Short: "Run a coding agent in a workspace that holds no secret and has one way out",
		Example: "  verbot init\n  verbot run -- claude\n  verbot explain PUT https://npm.example.com/left-pad\n" +
			"  verbot trace hostnames",
		Version:       fullVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		initCommand(), doctorCommand(), runCommand(), proxyCommand(), workspaceCommand(), imageCommand(),
		controlCommand("pause", "Stop a workspace's processes and hold its traffic", (*workspace.Workspace).Pause),
		controlCommand("resume", "Let a paused workspace go on", (*workspace.Workspace).Resume),
		checkCommand(), explainCommand(), presetsCommand(), trustCommand(),
		traceCommand(), replayCommand(), learnCommand(), auditCommand(), uiCommand(), askCommand(),
		keyringCommand(), loginCommand(), logoutCommand(), mcpCommand(), injectionCommand(), versionCommand(),
	)
	addCompletion(root)
	return root
}

// Main runs a command, and returns its exit status.
func Main(args []string) int {
	root := Root()
	root.SetArgs(args)
	// Much of what commands print comes from a guest, a server or the project. One that needs the raw stream uses os.Stdout.
	root.SetOut(text.NewEscapingWriter(os.Stdout))
	root.SetErr(text.NewEscapingWriter(os.Stderr))
	defer waitForTokenRefreshes()
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	code := 1
	if cmd.Name() == "run" {
		code = workspace.ExitFailure
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		code, err = exit.code, exit.err
	}
	if _, located := errors.AsType[*policy.Problem](err); located {
		root.PrintErrln(err) // as FILE:LINE:COLUMN, which editors can follow
	} else if err != nil {
		root.PrintErrln("verbot:", err)
	}
	return code
}

// argCount checks the number of arguments, and answers a wrong one with the command's form.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// commandGroup returns a command that only has others below it.
func commandGroup(name, short string, below ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(below...)
	examples := make([]string, len(below))
	for i, c := range below {
		examples[i], _, _ = strings.Cut(c.Example, "\n")
	}
	cmd.Example = strings.Join(examples, "\n")
	return cmd
}
