package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
)

// A view is one way to show a trace.
type view interface {
	add(*trace.Record) error
	finish() error
}

type viewOptions struct {
	out            io.Writer
	asJSON, follow bool
}

func traceCommand() *cobra.Command {
	return commandGroup("trace", "Read what a workspace did",
		viewCommand("show", "Print each request and verdict", func(o viewOptions) view { return showView{o} }),
		viewCommand("hostnames", "Count the requests to each host", func(o viewOptions) view {
			return &hostsView{o, map[string]*hostCount{}}
		}),
		viewCommand("leaks", "Print the tokens that verbot did not issue, and the placeholders that went astray", func(o viewOptions) view {
			return leaksView{o}
		}),
	)
}

func viewCommand(name, short string, newView func(viewOptions) view) *cobra.Command {
	var at workspaceFlags
	var o viewOptions
	cmd := &cobra.Command{
		Use:     name + " [FILE]",
		Short:   short,
		Example: "  verbot trace " + name + " --follow",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				ws, err := at.locate(cmd)
				if err != nil {
					return err
				}
				if _, err := os.Stat(ws.Trace()); errors.Is(err, fs.ErrNotExist) {
					return fmt.Errorf("workspace %s has no trace yet; name a file, or another workspace with --workspace", ws.Name)
				}
				args = []string{ws.Trace()}
			}
			o.out = cmd.OutOrStdout()
			return readTrace(cmd, args[0], o.follow, newView(o))
		},
	}
	at.workspaceFlag(cmd)
	jsonLinesFlag(cmd, &o.asJSON)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "wait for more")
	return cmd
}

func readTrace(cmd *cobra.Command, path string, follow bool, v view) error {
	ctx := cmd.Context()
	if follow {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
	}
	const maxNotes = 5
	read, skipped := 0, 0
	var losses trace.Losses
	for r, err := range trace.Read(ctx, path, follow) {
		if _, oneLine := errors.AsType[*trace.LineError](err); oneLine {
			skipped++
			if skipped <= maxNotes {
				cmd.PrintErrln("warning:", text.Printable(err.Error()))
			}
			continue
		}
		read++
		if err == nil {
			losses.Add(r)
			err = v.add(r)
		}
		if err != nil {
			return err
		}
	}
	if skipped > maxNotes {
		cmd.PrintErrf("warning: %d lines in all could not be read\n", skipped)
	}
	if warning := losses.Warning(); warning != "" {
		cmd.PrintErrln("warning:", warning)
	}
	if read == 0 && skipped > 0 {
		return fmt.Errorf("%s holds no record that this verbot can read", path)
	}
	return v.finish()
}

func (o viewOptions) printLine(at time.Time, words ...string) error {
	words = slices.DeleteFunc(words, func(w string) bool { return w == "" })
	_, err := fmt.Fprintln(o.out, at.Local().Format(time.DateTime), text.Printable(strings.Join(words, " ")))
	return err
}

// destination returns a record's host, with its port unless that is the usual one.
func destination(r *trace.Record) string {
	if r.Host == "" || r.Port == 443 && r.Scheme == "https" || r.Port == 80 && r.Scheme == "http" {
		return r.Host
	}
	return protocols.Endpoint{Host: r.Host, Port: r.Port}.String()
}

func labelled(label string, values ...string) string {
	if s := strings.Join(values, ","); s != "" && s != "0" {
		return label + s
	}
	return ""
}

type showView struct{ viewOptions }

func (v showView) add(r *trace.Record) error {
	if v.asJSON {
		return printJSON(v.out, r)
	}
	var leaks []string
	for _, leak := range r.Leaks {
		leaks = append(leaks, leak.Where)
	}
	var hit, observed string
	if r.Observed {
		observed = "but forwarded by --observe"
	}
	if r.Hit != nil {
		hit = fmt.Sprintf("injection %s, %s: \"%s\"", r.Hit.ID, r.Hit.Reason, r.Hit.Passage)
	}
	method := r.Method
	if r.Kind == trace.Firewall {
		method = "tcp"
	}
	return v.printLine(r.Time, fmt.Sprintf("%-5s", cmp.Or(r.Verdict, string(r.Kind))), cmp.Or(method, r.Scheme), destination(r)+r.Path,
		strings.Join(r.Statements, "; "),
		labelled("", strconv.Itoa(r.Status)), labelled("by ", r.Rule), observed, labelled("question=", r.Question), string(r.Answer),
		labelled("credentials=", r.Credentials...),
		labelled("scrubbed=", r.Scrubbed...), labelled("leak in ", leaks...), labelled("- ", r.Message), hit)
}

func (showView) finish() error { return nil }

type hostCount struct {
	Host    string `json:"host"`
	Count   int    `json:"count"`
	Allowed int    `json:"allowed"`
	Refused int    `json:"refused"`
}

type hostsView struct {
	viewOptions
	hosts map[string]*hostCount
}

func (v *hostsView) add(r *trace.Record) error {
	if r.Kind != trace.Request && r.Kind != trace.Firewall {
		return nil
	}
	h, known := v.hosts[r.Host]
	if !known {
		h = &hostCount{Host: r.Host}
		v.hosts[r.Host] = h
	}
	h.Count++
	if r.Passed() {
		h.Allowed++
	} else {
		h.Refused++
	}
	switch {
	case !v.follow || known:
		return nil
	case v.asJSON:
		return printJSON(v.out, h)
	}
	return v.printLine(r.Time, r.Host) // each new host as it comes, and the counts at the end
}

func (v *hostsView) finish() error {
	rows := slices.SortedFunc(maps.Values(v.hosts), func(a, b *hostCount) int {
		return cmp.Or(b.Count-a.Count, strings.Compare(a.Host, b.Host))
	})
	return printRows(v.out, v.asJSON, rows, "HOST\tCOUNT\tALLOWED\tREFUSED", func(h *hostCount) []string {
		return []string{h.Host, strconv.Itoa(h.Count), strconv.Itoa(h.Allowed), strconv.Itoa(h.Refused)}
	})
}

type leaksView struct{ viewOptions }

func (v leaksView) add(r *trace.Record) error {
	switch {
	case r.Leaks == nil && r.Alert == nil:
		return nil
	case v.asJSON:
		return printJSON(v.out, r)
	case r.Alert != nil:
		return v.printLine(r.Time, r.Alert.Level+":", r.Message)
	}
	for _, leak := range r.Leaks {
		err := v.printLine(r.Time, "leak:", leak.Preview, "in the", leak.Where, "of", r.Method, destination(r)+r.Path, "("+r.Verdict+")")
		if err != nil {
			return err
		}
	}
	return nil
}

func (leaksView) finish() error { return nil }
