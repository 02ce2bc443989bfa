//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// A waiting is a line of verbot ask list --json.
type waiting struct{ ID, Summary, Detail string }

// verbotOf returns a way to run verbot that is safe in any goroutine.
func verbotOf(ts *testscript.TestScript) func(args ...string) []byte {
	env, dir := []string{"VERBOT_HOME=" + ts.Getenv("VERBOT_HOME"), "HOME=" + ts.Getenv("HOME")}, ts.MkAbs(".")
	return func(args ...string) []byte {
		cmd := exec.Command("verbot", args...)
		cmd.Env, cmd.Dir = env, dir
		out, _ := cmd.Output() // a script sees what has not been answered
		return out
	}
}

func listQuestions(verbot func(...string) []byte) (all []waiting) {
	for line := range bytes.Lines(verbot("ask", "list", "--json")) {
		if q := (waiting{}); json.Unmarshal(line, &q) == nil {
			all = append(all, q)
		}
	}
	return all
}

// question REGEXP waits for a question whose summary matches, and sets $ID.
func question(ts *testscript.TestScript, _ bool, args []string) {
	verbot := verbotOf(ts)
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		for _, q := range listQuestions(verbot) {
			if regexp.MustCompile(args[0]).MatchString(q.Summary) {
				ts.Setenv("ID", q.ID)
				return
			}
		}
	}
	ts.Fatalf("no question matches %#q among %q", args[0], listQuestions(verbot))
}

// user REGEXP [FLAG...] answers every question from now on: no where its summary or text matches, and else yes, with
// the flags. It notes each in $WORK/asked.
func user(ts *testscript.TestScript, _ bool, args []string) {
	verbot, refuses, log := verbotOf(ts), regexp.MustCompile(args[0]), ts.Getenv("WORK")+"/asked"
	ts.Check(os.WriteFile(log, nil, 0o644))
	ctx, stop := context.WithCancel(context.Background())
	ts.Defer(stop)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if all := listQuestions(verbot); all != nil {
				q := all[0]
				appendLine(log, q.Summary+" | "+q.Detail)
				if refuses.MatchString(q.Summary + " | " + q.Detail) {
					verbot("ask", "deny", q.ID)
				} else {
					verbot(append([]string{"ask", "allow", q.ID}, args[1:]...)...)
				}
			}
		}
	}()
}
