package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/mcp"
)

func mcpCommand() *cobra.Command {
	return commandGroup("mcp", "Show and accept what MCP servers say of their tools", mcpListCommand(), mcpPinCommand())
}

// A toolRow is what mcp list --json prints.
type toolRow struct {
	mcp.PinnedTool
	Effect protocols.Effect `json:"effect"`
}

func mcpListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list [SERVER]",
		Short:   "List the tools that have been pinned, and those that have changed since",
		Example: "  verbot mcp list mcp.example.com",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, tools, err := pinnedTools(strings.Join(args, ""))
			if err != nil {
				return err
			}
			rows := make([]toolRow, len(tools))
			for i, t := range tools {
				rows[i].PinnedTool = t
				if t.Latest == nil {
					rows[i].Effect = t.Pinned.Effect()
				}
			}
			return printRows(cmd.OutOrStdout(), asJSON, rows, "SERVER\tTOOL\tEFFECT\tCHANGE", func(r toolRow) []string {
				return []string{r.Server, r.Name, r.Effect.String(), changeOf(r.PinnedTool)}
			})
		},
	}
	jsonLinesFlag(cmd, &asJSON)
	return cmd
}

func mcpPinCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "pin SERVER [TOOL...]",
		Short:   "Accept the annotations that a server has changed: those of some tools, or of all",
		Example: "  verbot mcp pin mcp.example.com search",
		Args:    argCount(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			server, names := args[0], args[1:]
			if server == "" {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			store, tools, err := pinnedTools(server)
			if err != nil {
				return err
			}
			for _, name := range names {
				if !slices.ContainsFunc(tools, func(t mcp.PinnedTool) bool { return t.Name == name }) {
					return fmt.Errorf("%s has listed no tool %q; see verbot mcp list", server, name)
				}
			}
			chosen := slices.DeleteFunc(tools, func(t mcp.PinnedTool) bool {
				return t.Latest == nil || len(names) > 0 && !slices.Contains(names, t.Name)
			})
			if len(names) == 0 && len(chosen) > 0 && !yes {
				for _, t := range chosen {
					fmt.Fprintln(cmd.OutOrStdout(), text.Printable(fmt.Sprintf("%s of %s: %s", t.Name, t.Server, changeOf(t))))
				}
				if err := requireConsent(cmd, yes, "Pin these?"); err != nil {
					return fmt.Errorf("nothing was pinned: %w", err)
				}
			}
			// Only those changes count that have been seen, whatever the server has listed since.
			accepted, err := store.Accept(func(t mcp.PinnedTool) bool {
				return t.Latest != nil && slices.ContainsFunc(chosen, func(seen mcp.PinnedTool) bool {
					return seen.Server == t.Server && seen.Name == t.Name && *seen.Latest == *t.Latest
				})
			})
			if err != nil {
				return err
			}
			if accepted == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "nothing has changed since it was pinned")
			}
			for _, t := range accepted {
				fmt.Fprintln(cmd.OutOrStdout(), text.Printable(fmt.Sprintf("pinned %s of %s: %s", t.Name, t.Server, changeOf(t))))
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept the changes of all tools without asking")
	return cmd
}

// pinnedTools returns the tools of a server, or of all if it is "".
func pinnedTools(server string) (*mcp.PinStore, []mcp.PinnedTool, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, nil, err
	}
	store := mcp.OpenPinStore(dirs, "", nil)
	tools, err := store.All()
	if err != nil || server == "" {
		return store, tools, err
	}
	tools = slices.DeleteFunc(tools, func(t mcp.PinnedTool) bool { return !isServer(t.Server, server) })
	if len(tools) == 0 {
		return nil, nil, fmt.Errorf("no server %q has listed its tools; verbot mcp list shows those that have", server)
	}
	return store, tools, nil
}

// isServer reports whether the user means a server: by its name in the list, its host or its URL.
func isServer(name, given string) bool {
	if _, rest, isURL := strings.Cut(given, "://"); isURL {
		given = rest
	}
	address, path, _ := strings.Cut(name, "/")
	givenAddress, givenPath, _ := strings.Cut(given, "/")
	at, _ := protocols.ParseEndpoint(address, 0) // a damaged name matches nothing
	meant, err := protocols.ParseEndpoint(givenAddress, at.Port)
	return err == nil && meant.Canonical() == at && (givenPath == "" || path == givenPath || strings.HasPrefix(path, givenPath+"?"))
}

func changeOf(t mcp.PinnedTool) string {
	switch {
	case t.Latest == nil:
		return ""
	case *t.Latest == t.Pinned:
		return "changed, and is " + describeHints(t.Pinned) + " again"
	}
	return "was " + describeHints(t.Pinned) + ", now " + describeHints(*t.Latest)
}

func describeHints(h mcp.Hints) string {
	s := h.Effect().String()
	if h.Idempotent {
		s += " idempotent"
	}
	if !h.OpenWorld {
		s += " closed-world"
	}
	return s
}
