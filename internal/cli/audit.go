package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"verbot/internal/analysis/audit"
	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/swap"
)

func auditCommand() *cobra.Command {
	var at workspaceFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "audit [CREDENTIAL]",
		Short:   "Compare what each credential is granted with what the policy lets through, and what was used",
		Example: "  verbot audit\n  verbot audit --policy team.rules --trace week.jsonl mirror",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, p, err := at.loadTrusted(cmd)
			if err != nil {
				return err
			}
			credentials, err := chooseCredentials(p.Credentials, args)
			if err != nil {
				return err
			}
			auditor := audit.Auditor{Policy: p, Approved: len(args) == 1}
			auditor.Usage, err = readUsage(cmd, &at)
			if err != nil {
				return err
			}
			var failed []string
			for _, c := range credentials {
				report := auditor.Audit(cmd.Context(), c)
				if len(report.Errors) > 0 {
					failed = append(failed, c.Name)
				}
				if asJSON {
					err = printJSON(cmd.OutOrStdout(), report)
				} else {
					err = printAudit(cmd.OutOrStdout(), report)
				}
				if err != nil {
					return err
				}
			}
			if failed != nil {
				return fmt.Errorf("the audit of %s is not complete; the report says why", strings.Join(failed, ", "))
			}
			return nil
		},
	}
	at.allFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each credential")
	return cmd
}

func chooseCredentials(all []swap.Credential, args []string) ([]swap.Credential, error) {
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
		if slices.Contains(args, c.Name) {
			return []swap.Credential{c}, nil
		}
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("the policy has no credential to audit; name another policy with --policy")
	case len(args) > 0:
		return nil, fmt.Errorf("the policy has no credential %q; it has %s", args[0], strings.Join(names, ", "))
	}
	return all, nil
}

func readUsage(cmd *cobra.Command, at *workspaceFlags) (*audit.Usage, error) {
	ws, err := at.locate(cmd)
	if err != nil {
		return nil, err
	}
	usage := new(audit.Usage)
	if _, err := os.Stat(ws.Trace()); errors.Is(err, fs.ErrNotExist) && at.trace == "" {
		cmd.PrintErrf("warning: workspace %s has no trace yet, so nothing counts as used\n", ws.Name)
		return usage, nil
	}
	skipped := 0
	var losses trace.Losses
	for r, err := range trace.Read(cmd.Context(), ws.Trace(), false) {
		if _, oneLine := errors.AsType[*trace.LineError](err); oneLine {
			skipped++
		} else if err != nil {
			return nil, fmt.Errorf("cannot read the trace: %w", err)
		} else {
			usage.Add(r)
			losses.Add(r)
		}
	}
	if warning := losses.Warning(); warning != "" {
		cmd.PrintErrf("warning: %s, so more may have been used\n", warning)
	}
	if skipped > 0 {
		cmd.PrintErrf("warning: %d lines of the trace are no records, so more may have been used; verbot trace show names them\n", skipped)
	}
	return usage, nil
}

func printAudit(out io.Writer, r audit.Report) error {
	var page strings.Builder
	say := func(format string, args ...any) {
		page.WriteString(text.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	say("credential %s", r.Credential)
	for _, a := range r.Accounts {
		line := fmt.Sprintf("%s at %s: %s", a.Service, a.Host, cmp.Or(a.Name, "it will not say whose account this is"))
		if a.Detail != "" {
			line += " (" + a.Detail + ")"
		}
		say("%s", line)
	}
	if lines := foldRows(r.Rows); lines != nil {
		err := printRows(&page, false, lines, "HOST\tRESOURCE\tVERBS\tGRANTED\tPOLICY\tUSED\tFLAG", (*auditLine).cells)
		if err != nil {
			return err
		}
	}
	for i, c := range r.Close {
		if i == 0 || c.Flag != r.Close[i-1].Flag {
			say("%s: writes that %s, the policy allows, and the trace never shows. "+
				"To close them, put this before the rules that allow the host:", c.Flag,
				map[audit.Flag]string{audit.Unused: "are granted", audit.Unsure: "may be granted"}[c.Flag])
		}
		say("  %s", c.Line)
	}
	for _, note := range r.Notes {
		say("note: %s", note)
	}
	for _, problem := range r.Errors {
		say("error: %s", problem)
	}
	_, err := fmt.Fprintln(out, page.String())
	return err
}

// An auditLine is rows that differ only in their verb and resource.
type auditLine struct {
	auditCells
	verbs     string
	resources []string
}

type auditCells struct{ host, protocol, granted, policy, used, flag string }

func (l *auditLine) cells() []string {
	const shown = 2
	resources := strings.Join(l.resources[:min(len(l.resources), shown)], ", ")
	if len(l.resources) > shown {
		resources += fmt.Sprintf(" and %d more", len(l.resources)-shown)
	}
	return []string{l.host, resources, l.protocol + " " + l.verbs, l.granted, l.policy, l.used, l.flag}
}

// foldRows joins the unused verbs of each resource, and then the resources that have the same.
func foldRows(rows []audit.Row) (lines []*auditLine) {
	type key struct {
		auditCells
		other string
	}
	var byResource []*auditLine
	found := map[key]*auditLine{}
	for _, r := range rows {
		c := auditCells{strings.TrimSuffix(r.Host, ":443"), r.Protocol, r.Granted.String(), r.Verdict, "never", cmp.Or(string(r.Flag), "-")}
		if r.On != "" {
			c.policy += " on " + r.On
		}
		c.policy += " (" + r.Rule + ")"
		if r.Used > 0 {
			c.used = strconv.Itoa(r.Used)
		} else if r.Unclear > 0 {
			c.used = "cannot tell"
		}
		k := key{c, r.Resource}
		verb := cmp.Or(r.Verb, "?")
		if l := found[k]; l != nil && r.Used == 0 {
			l.verbs += "," + verb
			continue
		}
		found[k] = &auditLine{c, verb, []string{r.Resource}}
		byResource = append(byResource, found[k])
	}
	clear(found)
	for _, l := range byResource {
		k := key{l.auditCells, l.verbs}
		if same := found[k]; same != nil && l.used == "never" {
			same.resources = append(same.resources, l.resources...)
		} else {
			found[k] = l
			lines = append(lines, l)
		}
	}
	return lines
}
