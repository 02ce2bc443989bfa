package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"verbot/internal/cli/doctor"
)

func doctorCommand() *cobra.Command {
	var at workspaceFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try the isolation, the policy and each credential, and say how to fix what fails",
		Long: "Try the isolation, the policy and each credential, and say how to fix what fails.\n" +
			"It reads each secret as a workspace would, makes one harmless request with it, and shows none.\n" +
			"It exits with 1 if the policy needs something that fails.",
		Example: "  verbot doctor\n  verbot doctor --policy team.rules --json",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ws, err := at.locate(cmd)
			if err != nil {
				return err
			}
			// A source's program is in a group of its own, which Ctrl-C does not reach.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			results := doctor.RunChecks(ctx, ws.Loader())
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case asJSON:
				err = printRows(cmd.OutOrStdout(), true, results, "", nil)
			default:
				err = doctor.Print(cmd.OutOrStdout(), results)
			}
			if err == nil && slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed }) {
				return &exitError{code: 1}
			}
			return err
		},
	}
	at.policyFlags(cmd)
	jsonLinesFlag(cmd, &asJSON)
	return cmd
}
