package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"verbot/firewall"
	"verbot/internal/analysis/replay"
	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
)

// The exit statuses of replay, as diff has them.
const (
	exitChanged = 1
	exitTrouble = 2
)

// maxWarnings is how many of those about a damaged recording are printed.
const maxWarnings = 10

type replayOptions struct {
	workspaceFlags
	asJSON, strict bool
	host           string
	// skipped counts the parts of the recording that could not be read.
	skipped int
}

func replayCommand() *cobra.Command {
	var r replayOptions
	cmd := &cobra.Command{
		Use:   "replay [flags] FILE",
		Short: "Judge a trace, a HAR file or a Kubernetes audit log by a policy, without sending anything",
		Long: "Judge a trace, a HAR file or a Kubernetes audit log by a policy, without sending anything.\n" +
			"FILE may be gzipped, or - for standard input. The exit status is 1 if a verdict has changed, and 2 for an error.",
		Example: "  verbot replay --policy team.rules trace.jsonl\n" +
			"  verbot replay --policy team.rules --json --host k8s.example.com:6443 audit.log.gz",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := argCount(1, 1)(cmd, args); err != nil {
				return &exitError{exitTrouble, err}
			}
			report, err := r.run(cmd, args[0])
			if err != nil {
				return &exitError{exitTrouble, err}
			} else if report.Changed > 0 || r.strict && (report.Undecided > 0 || r.skipped > 0) {
				return &exitError{code: exitChanged}
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return &exitError{exitTrouble, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	r.policyFlags(cmd)
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print a JSON object for each request")
	cmd.Flags().BoolVar(&r.strict, "strict", false, "also exit with 1 if a verdict cannot be told, or a part of FILE cannot be read")
	cmd.Flags().StringVar(&r.host, "host", "", "the `HOST[:PORT]` of an audit log's cluster (default: that of the policy's k8s rules)")
	return cmd
}

func (r *replayOptions) run(cmd *cobra.Command, path string) (*replay.Report, error) {
	_, p, err := r.load(cmd)
	if err != nil {
		return nil, err
	}
	var server protocols.Endpoint // of a server's log
	if r.host != "" {
		server, err = protocols.ParseEndpoint(r.host, 443)
		if err != nil {
			return nil, fmt.Errorf("--host takes HOST[:PORT]: %w", err)
		}
	}
	judge := p.Judge()
	report := new(replay.Report)
	out := bufio.NewWriter(cmd.OutOrStdout())
	for item, err := range replay.Read(cmd.Context(), path) {
		if trace.IsSkipped(err) {
			r.skipped++
			if r.skipped <= maxWarnings {
				cmd.PrintErrln("warning:", text.Printable(err.Error()))
			}
			continue
		}
		if err == nil && item.LoggedBy != nil && server.Host == "" {
			server, err = replay.LogServer(p.Firewall.Rules(), item.LoggedBy.Name)
		}
		if err == nil {
			if item.LoggedBy != nil {
				item.Place(server, item.LoggedBy.ServerLog.PathPrefix(p.Config, server))
			}
			outcome := replay.Judge(judge, item)
			report.Add(item, outcome)
			if r.asJSON {
				err = printJSON(out, outcome)
			}
		}
		if err != nil {
			return nil, cmp.Or(out.Flush(), err)
		}
	}
	if r.skipped > maxWarnings {
		cmd.PrintErrf("warning: %d more parts are left out\n", r.skipped-maxWarnings)
	}
	switch {
	case report.Total > 0:
	case r.skipped > 0:
		return nil, errors.New("no request could be read from " + path)
	case r.strict:
		return nil, fmt.Errorf("%s holds no request, so nothing was checked; record some with verbot run --trace FILE", path)
	default:
		cmd.PrintErrln("warning:", text.Printable(path), "holds no request, so nothing was checked")
	}
	if !r.asJSON {
		printReport(out, report, p.Firewall.Rules())
	}
	return report, out.Flush()
}

// printReport leaves a failure to the writer's Flush.
func printReport(out io.Writer, report *replay.Report, rules []firewall.Rule) {
	for _, g := range report.Groups() {
		title := fmt.Sprintf("%s by %s: %s", g.Verdict, g.Rule, cmp.Or(g.Text, "a built-in check"))
		if g.Verdict == replay.Undecided {
			title = "cannot tell: " + g.Why
		} else if g.Was != "" {
			title = g.Was + " -> " + title
		}
		fmt.Fprintf(out, "%6d  %s\n", g.Count, text.Printable(title))
		for _, example := range g.Examples {
			fmt.Fprintf(out, "          %s\n", example)
		}
		fmt.Fprintln(out)
	}
	if unused := report.Unused(rules); len(unused) > 0 {
		fmt.Fprintln(out, "Rules that were never used:")
		for _, rule := range slices.CompactFunc(unused, func(a, b firewall.Rule) bool { return a.Source == b.Source && a.Text == b.Text }) {
			fmt.Fprintln(out, text.Printable(fmt.Sprintf("  %s: %s", rule.Source, rule.Text)))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "%d replayed: %d allow, %d ask, %d deny, %d cannot tell; %d changed\n",
		report.Total, report.Allowed, report.Asked, report.Denied, report.Undecided, report.Changed)
}
