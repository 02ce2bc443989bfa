package cli

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"verbot/internal/policy"
	"verbot/internal/workspace"
)

// workspaceFlags say which workspace is meant.
type workspaceFlags struct {
	workspace, policy, trace string
	// forMachine says that the command is about a virtual machine, whatever the policy says.
	forMachine bool
}

func (w *workspaceFlags) workspaceFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&w.workspace, "workspace", "w", "", "the workspace's `name` (default: after the project folder)")
}

func (w *workspaceFlags) policyFlags(cmd *cobra.Command) {
	w.workspaceFlag(cmd)
	cmd.Flags().StringVarP(&w.policy, "policy", "p", "",
		"the policy `file` (default: WORKSPACE.rules or default.rules in the config folder, else built in)")
}

func (w *workspaceFlags) allFlags(cmd *cobra.Command) {
	w.policyFlags(cmd)
	cmd.Flags().StringVar(&w.trace, "trace", "", "the trace `file` (default: in the workspace's folder)")
}

// namePolicy takes the policy's file from an argument.
func (w *workspaceFlags) namePolicy(path string) error {
	switch {
	case path == "": // as in locate
		return errors.New("the name of the policy's file is empty")
	case w.policy != "":
		return errors.New("name one policy: as an argument, or with --policy")
	}
	w.policy = path
	return nil
}

func (w *workspaceFlags) locate(cmd *cobra.Command) (*workspace.Workspace, error) {
	// An unset shell variable must not quietly stand for the default policy.
	if cmd.Flags().Changed("policy") && w.policy == "" {
		return nil, errors.New("--policy was given no file")
	}
	if w.trace == "-" {
		return nil, errors.New("--trace - is for verbot proxy alone; name a file")
	}
	ws, err := workspace.Locate(w.workspace)
	if err != nil {
		return nil, err
	}
	ws.PolicyPath, ws.VM = w.policy, w.forMachine
	if w.trace != "" {
		ws.TracePath, err = filepath.Abs(w.trace)
	}
	return ws, err
}

// load reads the policy, and prints its warnings.
func (w *workspaceFlags) load(cmd *cobra.Command) (policy.Loader, *policy.Policy, error) {
	ws, err := w.locate(cmd)
	if err != nil {
		return policy.Loader{}, nil, err
	}
	loader := ws.Loader()
	p, err := loader.Load()
	if err != nil {
		return loader, nil, err
	}
	for _, warning := range p.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	return loader, p, nil
}

// loadTrusted refuses a policy that a guest has changed, whose routes and CAs could lead the tokens anywhere.
func (w *workspaceFlags) loadTrusted(cmd *cobra.Command) (policy.Loader, *policy.Policy, error) {
	loader, p, err := w.load(cmd)
	if err == nil {
		err = loader.Verify(p)
	}
	return loader, p, err
}
