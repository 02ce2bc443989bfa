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

	"verbot/internal/source"
)

func checkCommand() *cobra.Command {
	var at where
	cmd := &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Print a policy's rules in full, as they will apply",
		Example: "  verbot check team.rules",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if err := cmd.Flags().Set("policy", args[0]); err != nil {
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
		Use:     "trust FILE",
		Short:   "Show how a policy that a guest could write has changed, and accept it",
		Example: "  verbot trust team.rules",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			loader, p, err := (&where{policy: args[0]}).load(cmd)
			if err != nil {
				return err
			}
			diff, accept, err := loader.Changes(p)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if fmt.Fprint(out, diff); diff == "" {
				fmt.Fprintln(out, args[0], "has no change that needs your trust")
				return nil
			}
			if !yes && term.IsTerminal(int(os.Stdin.Fd())) && !confirm(cmd, "Trust this?") {
				return errors.New("nothing was trusted")
			}
			if err := accept(); err != nil {
				return err
			}
			fmt.Fprintln(out, args[0], "is trusted")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask, even at a terminal")
	return cmd
}

func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func keyringCommand() *cobra.Command {
	return group("keyring", "Keep secrets in the system's keyring", &cobra.Command{
		Use:     "set NAME",
		Short:   "Store a secret for from=keyring:NAME; it is read from standard input",
		Example: "  gh auth token | verbot keyring set github",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var value []byte
			if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
				cmd.PrintErr("Secret: ")
				value, err = term.ReadPassword(fd)
				cmd.PrintErrln()
			} else {
				value, err = io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
			}
			if err != nil {
				return err
			}
			return source.Keyring(args[0]).Store(value)
		},
	})
}
