package cli

import "github.com/spf13/cobra"

func loginCommand() *cobra.Command { return group("login", "") }

func logoutCommand() *cobra.Command { return group("logout", "") }
