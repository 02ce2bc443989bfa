package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"verbot/internal/analysis/learn"
	"verbot/internal/analysis/replay"
	"verbot/internal/host/text"
	"verbot/protocols"
)

func learnCommand() *cobra.Command {
	var cluster string
	cmd := &cobra.Command{
		Use:   "learn [flags] FILE",
		Short: "Print the narrowest policy that allows a trace, a HAR file or a Kubernetes audit log",
		Example: "  verbot run --observe --trace trace.jsonl -- ./task\n" +
			"  verbot learn trace.jsonl > learnt.rules\n" +
			"  verbot learn --host k8s.example.com:6443 audit.log",
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ws, err := new(workspaceFlags).locate(cmd)
			if err != nil {
				return err
			}
			learner := learn.Learner{Loader: ws.Loader()}
			if cmd.Flags().Changed("host") {
				learner.Cluster, err = protocols.ParseEndpoint(cluster, 443)
				if err != nil {
					return fmt.Errorf("--host takes HOST[:PORT]: %w", err)
				}
			}
			path, remove, err := rereadable(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			defer remove()
			result, err := learner.Learn(cmd.Context(), path)
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), result.Policy); err != nil {
				return err
			}
			printVerification(cmd, result)
			return nil
		},
	}
	cmd.Flags().StringVar(&cluster, "host", "", "the API server that an audit log is from, as `HOST:PORT`")
	return cmd
}

// rereadable returns the path of a file, or of a copy of what comes through a pipe.
func rereadable(path string, in io.Reader) (_ string, remove func(), err error) {
	if path != "-" {
		if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
			return path, func() {}, nil // its reader says what is wrong with it
		}
		pipe, err := os.Open(path)
		if err != nil {
			return "", nil, err
		}
		defer pipe.Close()
		in = pipe
	}
	kept, err := os.CreateTemp("", "verbot-recording-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { os.Remove(kept.Name()) }
	_, err = io.Copy(kept, in)
	if err = cmp.Or(err, kept.Close()); err != nil {
		remove()
		return "", nil, err
	}
	return kept.Name(), remove, nil
}

func printVerification(cmd *cobra.Command, result *learn.Result) {
	for _, note := range result.Notes {
		cmd.PrintErrln("note:", text.Printable(note))
	}
	for _, warning := range result.Warnings {
		cmd.PrintErrln("warning:", text.Printable(warning.Error()))
	}
	cmd.PrintErrf("verbot: the policy allows %d of the %d that passed in the recording\n", result.Passed.Allowed, result.Passed.Total)
	show := func(what string, g replay.Group) {
		cmd.PrintErrf("verbot: %d %s\n", g.Count, text.Printable(what))
		for _, example := range g.Examples {
			cmd.PrintErrln("   ", example)
		}
	}
	for _, g := range result.Passed.Groups() {
		if g.Verdict == replay.Undecided {
			show("cannot be told: "+g.Why, g)
		} else if g.Verdict != "allow" {
			show("would be refused by "+cmp.Or(g.Text, g.Rule, "a built-in check"), g)
		}
	}
	for _, g := range result.Refused.Groups() {
		if g.Verdict == "allow" {
			show("that the recording refused would pass by "+g.Text, g)
		}
	}
}
