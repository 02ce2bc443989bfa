package workspace

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/trace"
	"verbot/internal/workspace/ask"
	"verbot/proxy"
)

func (h *host) openDesk() {
	h.desk = &ask.Desk{
		Workspace: h.Name,
		Redact:    func(s string) string { return h.current.Load().credentials.Redact(s) },
		Trace: func(r *trace.Record) {
			r.Policy = h.current.Load().Hash
			h.record(r)
		},
		Raised: func(q ask.Question) {
			h.notifier.Notify(*h.current.Load().Host, q)
			if q.Kind != ask.Tripwire { // of which the pause tells
				h.questions.Add(1)
				h.front.tell(report{
					Kind: asked, Text: fmt.Sprintf("verbot: waiting for approval of %s; "+
						"to answer, run: verbot ask allow %s, or: verbot ask deny %[2]s", q.Summary, q.ID),
				})
			}
		},
	}
}

func (h *host) ask(ctx context.Context, q *proxy.Question) proxy.Answer {
	return h.desk.Ask(ctx, q, h.current.Load().AskTimeout)
}

// reportDesk sends the desk's state now and after each change, until the client goes.
func (h *host) reportDesk(conn *serverConn) {
	gone := make(chan struct{})
	go func() {
		_, _, _ = conn.Receive() // it sends nothing more
		close(gone)
	}()
	for {
		state, changed := h.desk.State()
		if conn.Send(report{Kind: notice, Desk: state}) != nil {
			return
		}
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}

// Desks are the questions and grants of running workspaces.
type Desks []*Workspace

// AllDesks returns those of every workspace, or of the one that is named.
func AllDesks(dirs home.Dirs, name string) (desks Desks, err error) {
	list, err := List(dirs)
	for _, s := range list {
		if (s.State == stateRunning || s.State == statePaused) && (name == "" || name == s.Name) {
			desks = append(desks, &Workspace{Name: s.Name, Dirs: dirs})
		}
	}
	return desks, err
}

// State returns what they all have.
func (d Desks) State() (all ask.State) {
	for _, w := range d {
		if r, err := w.request(order{Op: opDesk}, statusPatience); err == nil { // else it has just ended
			all.Questions, all.Grants = append(all.Questions, r.Desk.Questions...), append(all.Grants, r.Desk.Grants...)
		}
	}
	return all
}

// Answer gives a reply to the workspace that has asked.
func (d Desks) Answer(reply ask.Reply) (string, error) {
	return d.byID(order{Op: opAnswer, Reply: reply},
		"no question %q is waiting: it may have been answered, or have timed out; see verbot ask list")
}

// Revoke ends a grant.
func (d Desks) Revoke(id string) (string, error) {
	return d.byID(order{Op: opRevoke, Reply: ask.Reply{ID: id}}, "there is no grant %q; see verbot ask grants")
}

// byID gives an order to each desk in turn, until one knows its id.
func (d Desks) byID(o order, unknown string) (string, error) {
	o.Reply.ID = strings.ToLower(strings.TrimSpace(o.Reply.ID))
	for _, w := range d {
		r, err := w.request(o, orderPatience)
		if !errors.Is(err, ask.ErrUnknown) && !errors.Is(err, errNotRunning) {
			return r.Text, err
		}
	}
	return "", fmt.Errorf(unknown, o.Reply.ID)
}
