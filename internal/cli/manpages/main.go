// Manpages writes a man page for each of verbot's commands. It is a program apart, so that verbot links no Markdown.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"verbot/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manpages VERSION FOLDER")
		os.Exit(2)
	}
	root := cli.Root()
	root.InitDefaultCompletionCmd()
	prepare(root)
	err := doc.GenManTree(root, &doc.GenManHeader{Source: "verbot " + os.Args[1], Manual: "verbot manual"}, os.Args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

// prepare turns help, which is plain text, into the Markdown that cobra takes it for.
func prepare(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	cmd.Use = markdown(cmd.Use)
	cmd.Short = markdown(cmd.Short)
	cmd.Long = markdown(cmd.Long)
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		flag.Usage = markdown(usage)
	})
	for _, below := range cmd.Commands() {
		prepare(below)
	}
}

// markdown escapes all but indented lines, which are code and are shown as they are.
func markdown(text string) string {
	escaper := strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "`", "\\`", "#", `\#`)
	var b strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "\t") && !strings.HasPrefix(line, "    ") {
			line = escaper.Replace(line)
		}
		b.WriteString(line)
	}
	return b.String()
}
