package workspace

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"verbot/internal/host/home"
	"verbot/internal/workspace/ask"
	"verbot/proxy"
)

// An approver puts the proxy's questions in a queue, and tells the user that they are waiting.
type approver struct {
	queue    *ask.ApprovalQueue
	current  *atomic.Pointer[activePolicy]
	user     reporter
	notifier ask.Notifier
	// questions counts the requests for approval so far.
	questions atomic.Int64
}

func newApprover(workspace string, current *atomic.Pointer[activePolicy], tracer *tracer, user reporter) *approver {
	a := &approver{current: current, user: user}
	a.queue = &ask.ApprovalQueue{
		Workspace:  workspace,
		Redact:     func(s string) string { return current.Load().credentials.Redact(s) },
		Trace:      tracer.record,
		OnQuestion: a.announce,
	}
	return a
}

func (a *approver) ask(ctx context.Context, q *proxy.Question) proxy.Answer {
	return a.queue.Ask(ctx, q, a.current.Load().AskTimeout)
}

func (a *approver) announce(q ask.Question) {
	a.notifier.Notify(*a.current.Load().Host, q)
	if q.Kind == ask.Tripwire {
		return // the pause has its own report
	}
	a.questions.Add(1)
	const waiting = "verbot: waiting for approval of %s; to answer, run: verbot ask allow %s, or: verbot ask deny %[2]s"
	a.user(report{Kind: reportQuestion, Text: fmt.Sprintf(waiting, q.Summary, q.ID)})
}

// ApprovalQueues are the approval queues of running workspaces, reached through their control sockets.
type ApprovalQueues []*Workspace

// FindApprovalQueues returns the queues of all running workspaces, or of the named one.
func FindApprovalQueues(dirs home.Dirs, name string) (queues ApprovalQueues, err error) {
	list, err := List(dirs)
	for _, s := range list {
		if (s.State == stateRunning || s.State == statePaused) && (name == "" || name == s.Name) {
			queues = append(queues, &Workspace{Name: s.Name, Dirs: dirs})
		}
	}
	return queues, err
}

// State returns the questions and grants of all the queues.
func (d ApprovalQueues) State() (all ask.State) {
	for _, w := range d {
		if r, err := w.call(request{Op: opWatchApprovals}, statusTimeout); err == nil { // else it has just ended
			all.Questions = append(all.Questions, r.Approvals.Questions...)
			all.Grants = append(all.Grants, r.Approvals.Grants...)
		}
	}
	return all
}

// Answer gives a reply to the workspace that has asked.
func (d ApprovalQueues) Answer(reply ask.Reply) (string, error) {
	return d.callByID(request{Op: opAnswer, Reply: reply},
		"no question %q is waiting: it may have been answered, or have timed out; see verbot ask list")
}

// Revoke ends a grant.
func (d ApprovalQueues) Revoke(id string) (string, error) {
	return d.callByID(request{Op: opRevoke, Reply: ask.Reply{ID: id}}, "there is no grant %q; see verbot ask grants")
}

// callByID sends a request to each workspace until one knows its id.
func (d ApprovalQueues) callByID(req request, unknown string) (string, error) {
	req.Reply.ID = strings.ToLower(strings.TrimSpace(req.Reply.ID))
	for _, w := range d {
		r, err := w.call(req, requestTimeout)
		if !errors.Is(err, ask.ErrUnknown) && !errors.Is(err, errNotRunning) {
			return r.Text, err
		}
	}
	return "", fmt.Errorf(unknown, req.Reply.ID)
}
