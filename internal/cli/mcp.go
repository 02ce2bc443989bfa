package cli

import "github.com/spf13/cobra"

func mcpCommand() *cobra.Command { return group("mcp", "") }
