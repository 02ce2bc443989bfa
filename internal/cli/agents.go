package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/agent/oauth"
	"verbot/internal/workspace"
	"verbot/swap"
)

// loginAgent runs an agent's own sign-in on the host, and checks that verbot can read what it has left.
func loginAgent(cmd *cobra.Command, name string) error {
	if agent := agentlogin.Named(name); agent != nil && agent.SignIn == nil {
		cmd.PrintErrf("%s has no command to sign in, so it starts now. Sign in with your account there (/auth), and then /quit.\n", name)
	}
	store, err := runAgent(cmd, name, func(a *agentlogin.Agent) []string { return a.SignIn })
	if err != nil {
		return err
	}
	if _, err := store.Load(cmd.Context()); errors.Is(err, swap.ErrAbsent) {
		return fmt.Errorf("%s has left no subscription's login in %s; an API key needs a credential line of its own",
			name, store.Agent.HostFolder())
	} else if err != nil {
		return fmt.Errorf("the login of %s cannot be read: %w", name, err)
	}
	fmt.Fprintln(cmd.OutOrStdout(), name, "is signed in, on the host and in each workspace that starts from now on")
	return nil
}

// logoutAgent signs an agent out on the host, and so in every workspace.
func logoutAgent(cmd *cobra.Command, name string) error {
	if agent := agentlogin.Named(name); agent != nil && agent.SignOut == nil { // removing the file is all that the agent itself does
		err := os.Remove(agent.HostFile())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s could not be signed out: %w", name, err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), name, "is signed out, on the host too")
		return nil
	}
	store, err := runAgent(cmd, name, func(a *agentlogin.Agent) []string { return a.SignOut })
	if err != nil {
		return err
	}
	if _, err := store.Load(cmd.Context()); !errors.Is(err, swap.ErrAbsent) {
		return fmt.Errorf("%s has left its login behind; remove %s", name, store.Agent.HostFile())
	}
	fmt.Fprintln(cmd.OutOrStdout(), name, "is signed out, on the host too")
	return nil
}

// runAgent runs a command of an agent's in the user's terminal, and returns the agent's login.
func runAgent(cmd *cobra.Command, name string, args func(*agentlogin.Agent) []string) (*agentlogin.Store, error) {
	agent := agentlogin.Named(name)
	if agent == nil {
		return nil, fmt.Errorf("%q is not an agent whose login verbot can read; name claude, codex or gemini", name)
	}
	ws, err := workspace.Locate("")
	if err != nil {
		return nil, err
	}
	host := ws.Loader().Runner()
	program, err := host.Command(cmd.Context(), nil, name, args(agent)...)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("%s is not on the host's PATH, outside the project folder; install it there to sign in or out", name)
	} else if err != nil {
		return nil, err
	}
	program.SysProcAttr, program.Cancel = nil, nil // a group of its own could not read the terminal
	program.Stdin = cmd.InOrStdin()
	program.Stdout = os.Stdout
	program.Stderr = os.Stderr
	if err := program.Run(); err != nil {
		return nil, fmt.Errorf("%s has failed: %w", name, err)
	}
	return agent.Store(oauth.NewStore(ws.Dirs.State), host), nil
}
