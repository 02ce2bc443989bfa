package workspace

import (
	"net"
	"testing"
	"time"

	"verbot/internal/host/home"
	"verbot/internal/host/wire"
	"verbot/internal/trace"
	"verbot/internal/workspace/ask"
)

// listening returns a workspace whose control socket is open, and not yet answered.
func listening(t *testing.T) (*Workspace, *net.UnixListener) {
	t.Helper()
	w := &Workspace{Name: "w", Dirs: home.Dirs{State: t.TempDir()}}
	if err := home.Save(w.statePath(), state{}); err != nil {
		t.Fatal(err)
	}
	l, err := w.listen()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return w, l
}

func TestAWorkspaceThatNeverAnswersIsSilent(t *testing.T) {
	w, l := listening(t)
	if got := w.askState(time.Millisecond); got != stateSilent {
		t.Errorf("got %s", got)
	}
	l.Close()
	if got := w.askState(time.Minute); got != stateStopped {
		t.Errorf("once it has ended, got %s", got)
	}
}

func TestAnAnswerFindsTheDeskThatAsked(t *testing.T) {
	var desks Desks
	var last *ask.Desk
	for range 2 {
		w, l := listening(t)
		h := &host{desk: &ask.Desk{Trace: func(*trace.Record) {}, Raised: func(ask.Question) {}}}
		go wire.Accept(l, func(conn net.Conn) { h.serveOrder(wire.New[order, report](conn.(*net.UnixConn))) })
		desks, last = append(desks, w), h.desk
	}
	last.Alert("paused", func(bool) {})
	reply := ask.Reply{ID: desks.State().Questions[0].ID, Allow: true}
	if said, err := desks.Answer(reply); said != "resumed" {
		t.Errorf("got %q, %v", said, err)
	}
	if said, err := desks.Answer(reply); err == nil {
		t.Errorf("it is answered twice: %s", said)
	}
}
