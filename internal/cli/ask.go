package cli

import "github.com/spf13/cobra"

func askCommand() *cobra.Command { return group("ask", "") }
