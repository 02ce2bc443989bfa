package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"verbot/internal/builtin"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/workspace"
)

func presetsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "presets [NAME [MODE]]",
		Short:   "List what a use statement can name, or print the rules of one",
		Example: "  verbot presets\n  verbot presets github block-destructive",
		Args:    argCount(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return printPreset(cmd, args)
			}
			return printRows(cmd.OutOrStdout(), false, policy.Presets(builtin.Protocols), "NAME\tCOVERS", func(p policy.Preset) []string {
				first, _, _ := strings.Cut(p.Description, ". ")
				return []string{p.Name, strings.TrimSuffix(first, ".")}
			})
		},
	}
}

// printPreset prints the rules as they are on this machine, with the user's own registries.
func printPreset(cmd *cobra.Command, args []string) error {
	presets := policy.Presets(builtin.Protocols)
	i := slices.IndexFunc(presets, func(p policy.Preset) bool { return strings.EqualFold(p.Name, args[0]) })
	if i < 0 {
		return fmt.Errorf("%q is not a preset; verbot presets lists them", args[0])
	} else if len(args) > 1 && !slices.Contains(policy.Modes(), strings.ToLower(args[1])) {
		return fmt.Errorf("%q is not a mode; write one of %s", args[1], strings.Join(policy.Modes(), ", "))
	}
	ws, err := workspace.Locate("")
	if err != nil {
		return err
	}
	loader := ws.Loader()
	loader.Text = "use " + strings.Join(args, " ")
	loader.Base = ""
	p, err := loader.Load()
	if err != nil {
		return err
	}
	lines := []string{"# " + presets[i].Description}
	for _, warning := range p.Warnings {
		lines = append(lines, "# By itself, "+warning.Message())
	}
	for _, rule := range p.Firewall.Rules() {
		statement, _, _ := strings.Cut(rule.Text, " (use ")
		lines = append(lines, text.Printable(statement))
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
	return err
}
