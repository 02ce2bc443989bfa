// Verbot runs a coding agent in a workspace that holds no secret and has one way out.
package main

import (
	"os"

	"verbot/internal/cli"
	"verbot/internal/injection/classifier"
	"verbot/internal/workspace"
)

func main() {
	classifier.Init()
	workspace.Init()
	os.Exit(cli.Main(os.Args[1:]))
}
