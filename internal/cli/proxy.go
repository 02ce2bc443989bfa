package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"verbot/internal/workspace"
	"verbot/protocols"
)

func proxyCommand() *cobra.Command {
	var at workspaceFlags
	var options workspace.ServeOptions
	var observe bool
	cmd := &cobra.Command{
		Use:   "proxy --listen ADDR [flags]",
		Short: "Run the proxy alone, with no isolation: HTTP CONNECT and SOCKS5 on one port",
		Long: "Run the proxy alone, with no isolation: HTTP CONNECT and SOCKS5 on one port.\n" +
			"SIGTERM lets open requests finish. SIGINT, or a second signal, ends it at once.",
		Example: "  verbot proxy --listen 127.0.0.1:0 --env-file proxy.env &\n  . ./proxy.env",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Listen == "" {
				return errors.New("say where to listen, as in --listen 127.0.0.1:8080")
			}
			options.TraceToStdout = at.trace == "-"
			if options.TraceToStdout {
				at.trace = ""
				signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a reader that leaves is like a full disk
			}
			ws, err := at.locate(cmd)
			if err != nil {
				return err
			}
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			ws.Observe = observe
			options.Drain = drainOrStop(stop)
			return ws.Serve(ctx, options)
		},
	}
	at.allFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("trace").Usage = "the trace `file`, or - for standard output (default: in the workspace's folder)"
	flags.BoolVar(&observe, "observe", false, observeHelp)
	flags.StringVar(&options.Listen, "listen", "", "the `address` to listen on; port 0 picks a free one")
	flags.StringVar(&options.EnvFile, "env-file", "", "the `file` for the clients' variables (default: standard output)")
	flags.StringVar(&options.Monitor, "monitor", "", "the `address` for /healthz, /readyz and /metrics")
	flags.StringVar(&options.PasswordFile, "password-file", "",
		"a `file` with the proxy's password; clients then fetch their variables with verbot proxy env")
	flags.StringVar(&options.IdentityFile, "identity-file", "",
		"a `file` with a random secret, which keeps the CA, password and placeholders the same at each start")
	flags.StringToIntVar(&options.DatabasePorts, "database-port", nil,
		"the port for a database's credential, as `NAME=PORT` (default: a free one)")
	flags.DurationVar(&options.DrainLimit, "drain", 25*time.Second, "how long open requests may take after SIGTERM")
	cmd.AddCommand(proxyEnvCommand())
	return cmd
}

// drainOrStop returns a channel that is closed if the first signal is SIGTERM. Any other signal calls stop.
func drainOrStop(stop func()) <-chan struct{} {
	signals := make(chan os.Signal, 2)
	drain := make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if <-signals == syscall.SIGTERM {
			close(drain)
			<-signals
		}
		stop()
	}()
	return drain
}

func proxyEnvCommand() *cobra.Command {
	var at protocols.Endpoint
	var passwordFile, envFile string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:     "env --host HOST --port PORT --password-file FILE --env-file FILE",
		Short:   "Fetch the variables, certificates and client settings from a proxy on another machine",
		Example: "  verbot proxy env --host proxy.example.com --port 3128 --password-file password --env-file proxy.env",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if at.Host == "" || at.Port == 0 || passwordFile == "" || envFile == "" {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			if strings.HasPrefix(at.Host, "$(") {
				//nolint:staticcheck // the message starts with a name
				return fmt.Errorf("Kubernetes has not filled in %s, so the proxy's Service did not exist when this container started; "+
					"it will at a restart", at.Host)
			}
			at.Host, err = protocols.ParseHost(at.Host)
			if err != nil {
				return fmt.Errorf("--host: %w", err)
			}
			return workspace.FetchEnv(cmd.Context(), at, passwordFile, envFile, wait)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&at.Host, "host", "", "the proxy's name or `address`, as clients here reach it")
	flags.Uint16Var(&at.Port, "port", 0, "the proxy's `port`")
	flags.StringVar(&passwordFile, "password-file", "", "a `file` with the proxy's password")
	flags.StringVar(&envFile, "env-file", "", "the `file` for the variables; the others are written beside it")
	flags.DurationVar(&wait, "wait", 2*time.Minute, "how long to keep trying a proxy that does not answer")
	return cmd
}
