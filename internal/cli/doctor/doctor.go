// Package doctor tries what a workspace needs of the host, and says how to fix what is missing. It reads
// secrets, and shows none.
package doctor

import (
	"context"
	"fmt"
	"io"
	"strings"

	"verbot/internal/host/text"
	"verbot/internal/policy"
)

// A Status is how a check has ended.
type Status string

// Only Failed stands in the way of the policy.
const (
	OK      Status = "ok"
	Absent  Status = "absent" // and optional
	Warning Status = "warning"
	Failed  Status = "failed"
)

// A Result is that of one check.
type Result struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// RunChecks runs every check.
func RunChecks(ctx context.Context, loader policy.Loader) []Result {
	p, ofPolicy := checkPolicy(loader)
	var machine policy.Machine
	if p != nil {
		machine = p.Machine
	}
	results := append(checkIsolation(machine), ofPolicy...)
	if p != nil {
		results = append(results, checkCredentials(ctx, p)...)
		results = append(results, checkClassifier(ctx, p, loader.Dirs)...)
	}
	return results
}

// checkPolicy returns no policy unless it is trusted, since its credentials can name commands.
func checkPolicy(loader policy.Loader) (*policy.Policy, []Result) {
	p, err := loader.Load()
	if err != nil {
		return nil, []Result{
			{"policy", Failed, err.Error(), "correct the file, or write a new one with verbot init; its credentials have not been tried"},
		}
	}
	if err := loader.Verify(p); err != nil {
		return nil, []Result{failure("policy", Failed, err)}
	}
	results := []Result{{"policy", OK, p.Path, ""}}
	if p.Path == "" {
		results[0].Detail = "the built-in one; verbot init writes your own"
	}
	for _, warning := range p.Warnings {
		results = append(results, failure("policy", Warning, warning))
	}
	if loader.Project == "" {
		results = append(results, Result{"project", Warning, "no workspace can start in this folder", "change to a project's folder"})
	}
	return p, results
}

// failure takes an error apart. verbot's own give the way out on further lines, or after a semicolon.
func failure(check string, status Status, err error) Result {
	detail, fix, found := strings.Cut(err.Error(), "\n")
	if !found {
		detail, fix, _ = strings.Cut(detail, "; ")
	}
	return Result{check, status, detail, fix}
}

// Print writes the results for a person. A fix of several lines keeps its margin, so that it can be pasted.
func Print(out io.Writer, results []Result) error {
	var b strings.Builder
	for _, r := range results {
		fmt.Fprintf(&b, "%-8s %s: %s\n", r.Status, r.Check, text.Lines(r.Detail, "\n         "))
		if r.Fix != "" {
			fmt.Fprintf(&b, "         Fix: %s\n", text.Lines(r.Fix, "\n"))
		}
	}
	_, err := io.WriteString(out, b.String())
	return err
}
