package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"verbot/internal/ui"
)

func uiCommand() *cobra.Command {
	var at workspaceFlags
	var listen string
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "Watch traffic, answer questions and edit rules on a local page",
		Example: "  verbot ui\n  verbot ui --listen 127.0.0.1:7070 --policy team.rules",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ws, err := at.locate(cmd)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			server, err := ui.Listen(listen, ws, at.workspace != "")
			if err != nil {
				return err
			}
			defer server.Close()
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), server.URL()); err != nil {
				return err
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				cmd.PrintErrln("Whoever has this address can answer questions and change rules. Ctrl-C ends the page.")
				openBrowser(ws.Loader().Runner(), server.OneTimeURL())
			}
			return server.Serve(ctx)
		},
	}
	at.allFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback `address` to listen on; port 0 is any free one")
	return cmd
}
