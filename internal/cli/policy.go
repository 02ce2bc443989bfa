package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func checkCommand() *cobra.Command {
	var at workspaceFlags
	cmd := &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Print a policy's rules in full, as they will apply",
		Example: "  verbot check team.rules",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if err := at.namePolicy(args[0]); err != nil {
					return err
				}
			}
			loader, p, err := at.load(cmd)
			if err != nil {
				return err
			}
			if err := loader.Verify(p); err != nil {
				cmd.PrintErrln("warning:", err)
			}
			return p.Print(cmd.OutOrStdout())
		},
	}
	at.policyFlags(cmd)
	return cmd
}

func trustCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "trust FILE",
		Short: "Show how a policy that a guest could write has changed, and accept it",
		Long: "Show how a policy that a guest could write has changed, and accept it.\n" +
			"At a terminal it asks first. With none, as in a script, it accepts only with --yes.",
		Example: "  verbot trust team.rules",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var at workspaceFlags
			if err := at.namePolicy(args[0]); err != nil {
				return err
			}
			loader, p, err := at.load(cmd)
			if err != nil {
				return err
			}
			diff, accept, err := loader.TrustDiff(p)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if diff == "" {
				fmt.Fprintln(out, args[0], "has no change that needs your trust")
				return nil
			}
			if _, err := io.WriteString(out, diff); err != nil {
				return fmt.Errorf("nothing was trusted, since the change cannot be shown: %w", err)
			}
			if err := requireConsent(cmd, yes, "Trust this?"); err != nil {
				return fmt.Errorf("nothing was trusted: %w", err)
			}
			if err := accept(); err != nil {
				return err
			}
			fmt.Fprintln(out, args[0], "is trusted")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept the change without asking")
	return cmd
}

// requireConsent returns nil if --yes or the user at a terminal accepts what has been shown. A script has seen nothing.
func requireConsent(cmd *cobra.Command, yes bool, question string) error {
	switch {
	case yes:
		return nil
	case !term.IsTerminal(int(os.Stdin.Fd())):
		return errors.New("there is no terminal to ask at; read the change above, and accept it by running this again with --yes")
	case !confirm(cmd, question):
		return errors.New("the answer was no")
	}
	return nil
}

func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
