package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/agent/oauth"
	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
	"verbot/protocols/mcp"
	"verbot/swap"
)

func loginCommand() *cobra.Command {
	var at workspaceFlags
	var port uint16
	var documentURL string
	cmd := &cobra.Command{
		Use:     "login [NAME]",
		Short:   "Sign in on the host for a credential, or list the logins",
		Example: "  verbot login issues\n  verbot login claude\n  verbot login",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if documentURL != "" {
				return printClientDocument(cmd, documentURL, port)
			}
			if len(args) == 0 {
				return listLogins(cmd, &at)
			}
			if agentlogin.Named(args[0]) != nil && !at.namesServer(cmd, args[0]) {
				return loginAgent(cmd, args[0])
			}
			return loginServer(cmd, &at, args[0], port)
		},
	}
	at.policyFlags(cmd)
	cmd.Flags().Uint16Var(&port, "port", 0, "the `port` of 127.0.0.1 that the browser is sent back to (default: a free one)")
	cmd.Flags().StringVar(&documentURL, "client-metadata", "",
		"print the client ID metadata document to publish at this `URL`, and sign in nowhere")
	return cmd
}

func printClientDocument(cmd *cobra.Command, address string, port uint16) error {
	document, err := oauth.NewClientDocument(address, port)
	if err != nil {
		return err
	}
	return printJSON(cmd.OutOrStdout(), document)
}

func logoutCommand() *cobra.Command {
	var at workspaceFlags
	cmd := &cobra.Command{
		Use:     "logout NAME",
		Short:   "Remove the tokens that verbot login has stored",
		Example: "  verbot logout issues",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if agentlogin.Named(args[0]) != nil && !at.namesServer(cmd, args[0]) {
				return logoutAgent(cmd, args[0])
			}
			return logoutServer(cmd, &at, args[0])
		},
	}
	at.policyFlags(cmd)
	return cmd
}

// namesServer reports whether the policy has an mcp credential of some name. One that cannot be read has none.
func (w *workspaceFlags) namesServer(cmd *cobra.Command, name string) bool {
	ws, err := w.locate(cmd)
	if err != nil {
		return false
	}
	p, err := ws.Loader().Load() // its warnings are for the step that uses it
	return err == nil && slices.ContainsFunc(mcp.ConfiguredServers(p.Config), func(s mcp.ConfiguredServer) bool { return s.Name == name })
}

func loginServer(cmd *cobra.Command, at *workspaceFlags, name string, port uint16) error {
	_, p, err := at.loadTrusted(cmd)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(mcp.ConfiguredServers(p.Config), func(s mcp.ConfiguredServer) bool { return s.Name == name })
	if i < 0 {
		return fmt.Errorf("the policy has no mcp credential %q; name the policy with --policy, or add: credential %s mcp url=URL",
			name, text.Printable(name))
	}
	server := mcp.ConfiguredServers(p.Config)[i]
	if !server.UsesOAuth {
		return fmt.Errorf("credential %s has from= or command=, so it takes no login; give it url= alone to sign in", name)
	}
	err = server.OAuth(p.Config).SignIn(cmd.Context(), oauth.User{
		Port: port, Pasted: cmd.InOrStdin(),
		Visit: func(address string) {
			cmd.PrintErrf("To sign in to %s, open:\n\n  %s\n\n", text.Printable(server.URL), text.Printable(address))
			cmd.PrintErrln("A browser on another machine ends at a page that does not load. Paste that page's address here.")
			openBrowser(p.Host, address)
		},
		OnInvalidLine: func() {
			cmd.PrintErrln("That is not the answer to this login. Paste the whole address, which starts with http://127.0.0.1.")
		},
	})
	if err != nil {
		return fmt.Errorf("cannot sign in to %s: %w", text.Printable(server.URL), err)
	}
	fmt.Fprintln(cmd.OutOrStdout(), name, "is signed in")
	return nil
}

// openBrowser starts the first browser that there is. The address has been printed, so none is needed.
func openBrowser(host *hostcmd.Runner, address string) {
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	for _, browser := range append(strings.Split(os.Getenv("BROWSER"), ":"), opener) {
		words := strings.Fields(browser)
		if _, err := os.Stat(browser); err == nil {
			words = []string{browser} // a path with spaces
		}
		if len(words) == 0 {
			continue
		}
		if !strings.Contains(browser, "%s") {
			words = append(words, "%s")
		}
		for i := range words[1:] {
			words[i+1] = strings.ReplaceAll(words[i+1], "%s", address)
		}
		cmd, err := host.Command(context.Background(), nil, words[0], words[1:]...)
		if err == nil && cmd.Start() == nil {
			return // it may outlive verbot
		}
	}
}

func logoutServer(cmd *cobra.Command, at *workspaceFlags, name string) error {
	dirs, err := home.Find()
	if err != nil {
		return err
	}
	saved, err := oauth.NewStore(dirs.State).Servers()
	if err != nil {
		return err
	}
	saved = slices.DeleteFunc(saved, func(s oauth.SavedLogin) bool { return s.Name != name })
	if len(saved) == 0 {
		return fmt.Errorf("there is no login %q; verbot login lists them", name)
	}
	var transport http.RoundTripper
	if _, p, err := at.loadTrusted(cmd); err != nil {
		cmd.PrintErrln("warning: the server is not asked to revoke the tokens:", err)
	} else {
		transport = p.Transport()
	}
	for _, login := range saved {
		revokeErr, err := login.SignOut(cmd.Context(), transport)
		if err != nil {
			return err
		} else if revokeErr != nil {
			cmd.PrintErrln("warning: the tokens are removed, but the server has not revoked them:", revokeErr)
		}
	}
	fmt.Fprintln(cmd.OutOrStdout(), name, "is signed out")
	return nil
}

// listLogins prints the stored logins, and then those that the policy lacks.
func listLogins(cmd *cobra.Command, at *workspaceFlags) error {
	loader, p, err := at.load(cmd)
	if err != nil {
		return err
	}
	store := oauth.NewStore(loader.Dirs.State)
	saved, err := store.Servers()
	if err != nil {
		return err
	}
	var rows [][]string
	row := func(name, url, state string) { rows = append(rows, []string{name, url, state}) }
	for _, login := range saved {
		url, state := login.Describe(cmd.Context())
		row(login.Name, url, state)
	}
	for _, server := range mcp.ConfiguredServers(p.Config) {
		if server.UsesOAuth && !slices.ContainsFunc(saved, func(s oauth.SavedLogin) bool { return s.IsFor(server.OAuth(p.Config)) }) {
			row(server.Name, server.URL, "not signed in; run verbot login "+server.Name)
		}
	}
	for _, name := range agentlogin.Names() {
		agent := agentlogin.Named(name)
		_, err := agent.Store(store, p.Host).Load(cmd.Context())
		switch {
		case err == nil:
			row(name, "its subscription", "signed in")
		case !errors.Is(err, swap.ErrAbsent):
			row(name, "its subscription", err.Error())
		}
	}
	return printRows(cmd.OutOrStdout(), false, rows, "NAME\tSERVER\tSTATE", slices.Clone)
}

// waitForTokenRefreshes holds back the end of the process while a refresh is under way, whose response cannot be requested again.
func waitForTokenRefreshes() {
	if oauth.WaitForUpdates(time.Second) {
		return
	}
	fmt.Fprintln(os.Stderr, "verbot: waiting for a login's new tokens to be saved")
	if !oauth.WaitForUpdates(time.Minute) {
		fmt.Fprintln(os.Stderr, "verbot: they could not be saved, so that login may need verbot login again")
	}
}
