package workspace

import (
	"fmt"
	"time"

	"verbot/internal/workspace/ask"
	"verbot/internal/workspace/terminal"
)

// promptForApprovals shows the first waiting question on the terminal, until the workspace or this process ends.
func (a *attachment) promptForApprovals() {
	conn, err := a.workspace.dial()
	if err != nil {
		return // it has ended
	}
	defer conn.Close()
	defer a.relay.Prompt(nil)
	if conn.Send(request{Op: opWatchApprovals}) != nil {
		return
	}
	for r, _, err := conn.Receive(); err == nil; r, _, err = conn.Receive() {
		if questions := r.Approvals.Questions; len(questions) > 0 {
			a.relay.Prompt(promptFor(a.workspace, questions[0], len(questions)))
		} else if a.relay.Prompt(nil) {
			a.redraw()
		}
	}
}

// redraw makes a full-screen program redraw. Most do that only when the size changes.
func (a *attachment) redraw() {
	rows, cols := a.relay.Size()
	_ = a.conn.Send(request{Op: opResize, Rows: rows, Cols: max(cols, 2) - 1}) // as in signal
	a.relay.Resize(rows, max(cols, 2)-1)
	time.Sleep(100 * time.Millisecond)
	a.resize()
}

func promptFor(w *Workspace, q ask.Question, waiting int) *terminal.Prompt {
	reply := func(allow bool, term ask.Lifetime, scope ask.Scope) func() {
		return func() { // it fails only if the question has gone, and then so does the prompt
			_, _ = ApprovalQueues{w}.Answer(ask.Reply{ID: q.ID, Allow: allow, For: term, Scope: scope, By: "at the terminal"})
		}
	}
	yes := reply(true, ask.Once, "")
	no := reply(false, "", "")
	p := &terminal.Prompt{ID: q.ID, Title: "verbot asks", Lines: q.Lines(), Interrupt: no}
	if q.Kind == ask.Tripwire {
		p.Title = "verbot has paused the workspace"
		p.Choices = []terminal.Choice{{Key: 'r', Label: "resume", Choose: yes}, {Key: 's', Label: "stop the run", Choose: no}}
		return p
	}
	if waiting > 1 {
		p.Title += fmt.Sprintf(" (1 of %d)", waiting)
	}
	p.Footer = fmt.Sprintf("With no answer, it is refused at %s. Elsewhere: verbot ask allow %s", q.Expires.Format(time.TimeOnly), q.ID)
	p.Choices = []terminal.Choice{{Key: 'y', Label: "allow once", Choose: yes}, {Key: 'n', Label: "deny", Choose: no}}
	for i, scope := range []ask.Scope{ask.Resource, ask.Rule} {
		covers := q.Covers[scope]
		first := byte('1' + 3*i)
		if covers != "" {
			p.Choices = append(p.Choices,
				terminal.Choice{
					Key: first, Label: "for 5 minutes", Choose: reply(true, ask.FiveMinutes, scope), Heading: "Or allow " + covers + ":",
				},
				terminal.Choice{Key: first + 1, Label: "for 1 hour", Choose: reply(true, ask.Hour, scope)},
				terminal.Choice{Key: first + 2, Label: "for the rest of the run", Choose: reply(true, ask.Session, scope)})
		}
	}
	return p
}
