package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"verbot/swap/source"
)

func keyringCommand() *cobra.Command {
	return commandGroup("keyring", "Keep secrets in the system's keyring", &cobra.Command{
		Use:     "set NAME",
		Short:   "Store a secret for from=keyring:NAME; it is read from standard input",
		Example: "  gh auth token | verbot keyring set github",
		Args:    argCount(1, 1),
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
