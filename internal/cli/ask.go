package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"verbot/internal/host/home"
	"verbot/internal/workspace"
	"verbot/internal/workspace/ask"
)

func askCommand() *cobra.Command {
	var term, scope string
	allow := approvalCommand("allow ID", "Say yes to a question", "k3x9qa --for 5m --scope rule",
		func(queues workspace.ApprovalQueues, id string) (string, error) {
			return queues.Answer(ask.Reply{
				ID: id, Allow: true, For: ask.Lifetime(strings.ToLower(term)), Scope: ask.Scope(strings.ToLower(scope)),
				By: "by verbot ask",
			})
		})
	allow.Flags().StringVar(&term, "for", "once", "for how `long`: once, 5m, 1h, or session for the rest of the run")
	allow.Flags().StringVar(&scope, "scope", "resource", "`what` a grant covers: the verb on that resource, or under that rule")
	deny := approvalCommand("deny ID", "Say no to a question", "k3x9qa", func(queues workspace.ApprovalQueues, id string) (string, error) {
		return queues.Answer(ask.Reply{ID: id, By: "by verbot ask"})
	})
	list := approvalListCommand("list", "List the questions that wait", "ID\tWORKSPACE\tWAITING\tQUESTION",
		func(s ask.State) []ask.Question { return s.Questions }, questionCells)
	grants := approvalListCommand("grants", "List the grants that hold", "ID\tWORKSPACE\tUNTIL\tCOVERS",
		func(s ask.State) []ask.Grant { return s.Grants }, grantCells)
	return commandGroup("ask", "Answer questions, and list and revoke grants", list,
		approvalCommand("show ID", "Show a question in full", "k3x9qa", showQuestion),
		allow, deny, grants, approvalCommand("revoke ID", "End a grant", "k3x9qa", workspace.ApprovalQueues.Revoke))
}

func questionCells(q ask.Question) []string {
	summary, _, _ := strings.Cut(q.Summary, "\n")
	return []string{q.ID, q.Workspace, time.Since(q.Time).Round(time.Second).String(), summary}
}

func grantCells(g ask.Grant) []string {
	if g.Until.IsZero() {
		return []string{g.ID, g.Workspace, "the run ends", g.Covers}
	}
	return []string{g.ID, g.Workspace, g.Until.Local().Format(time.TimeOnly), g.Covers}
}

func showQuestion(queues workspace.ApprovalQueues, id string) (string, error) {
	questions := queues.State().Questions
	i := slices.IndexFunc(questions, func(q ask.Question) bool { return strings.EqualFold(q.ID, id) })
	if i < 0 {
		return "", fmt.Errorf("no question %q is waiting; see verbot ask list", id)
	}
	lines := questions[i].Lines()
	for _, scope := range []ask.Scope{ask.Resource, ask.Rule} {
		if covers := questions[i].Covers[scope]; covers != "" {
			lines = append(lines, fmt.Sprintf("With --for and --scope %s, a yes covers %s.", scope, covers))
		}
	}
	return strings.Join(lines, "\n"), nil
}

// withApprovalQueues gives a command the running workspaces.
func withApprovalQueues(cmd *cobra.Command, run func(workspace.ApprovalQueues, []string) error) *cobra.Command {
	var name string
	cmd.Flags().StringVarP(&name, "workspace", "w", "", "the workspace's `name` (default: all that are running)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dirs, err := home.Find()
		if err != nil {
			return err
		}
		queues, err := workspace.FindApprovalQueues(dirs, name)
		if err != nil {
			return err
		}
		return run(queues, args)
	}
	return cmd
}

func approvalCommand(use, short, example string, act func(queues workspace.ApprovalQueues, id string) (string, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: argCount(1, 1)}
	cmd.Example = "  verbot ask " + cmd.Name() + " " + example
	return withApprovalQueues(cmd, func(queues workspace.ApprovalQueues, args []string) error {
		message, err := act(queues, args[0])
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), message)
		}
		return err
	})
}

func approvalListCommand[T any](use, short, header string, rows func(ask.State) []T, cells func(T) []string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: short, Example: "  verbot ask " + use + " --json", Args: argCount(0, 0)}
	jsonLinesFlag(cmd, &asJSON)
	return withApprovalQueues(cmd, func(queues workspace.ApprovalQueues, _ []string) error {
		return printRows(cmd.OutOrStdout(), asJSON, rows(queues.State()), header, cells)
	})
}
