package workspace

import (
	"net"
	"testing"
	"time"

	"verbot/internal/host/home"
	"verbot/internal/trace"
	"verbot/internal/workspace/ask"
)

// listening returns a workspace whose control socket is open, and not yet answered.
func listening(t *testing.T) (*Workspace, *net.UnixListener) {
	t.Helper()
	w := &Workspace{Name: "w", Dirs: home.Dirs{State: t.TempDir()}}
	if err := home.Save(w.statePath(), savedState{}); err != nil {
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
	if got := w.queryState(time.Millisecond); got != stateUnresponsive {
		t.Errorf("got %s", got)
	}
	l.Close()
	if got := w.queryState(time.Minute); got != stateStopped {
		t.Errorf("once it has ended, got %s", got)
	}
}

func TestAnAnswerFindsTheQueueThatAsked(t *testing.T) {
	var queues ApprovalQueues
	var last *ask.ApprovalQueue
	for range 2 {
		w, l := listening(t)
		server := &controlServer{approvals: &ask.ApprovalQueue{Trace: func(*trace.Record) {}, OnQuestion: func(ask.Question) {}}}
		go server.serve(l)
		queues, last = append(queues, w), server.approvals
	}
	last.Alert("paused", func(bool) {})
	reply := ask.Reply{ID: queues.State().Questions[0].ID, Allow: true}
	if message, err := queues.Answer(reply); message != "resumed" {
		t.Errorf("got %q, %v", message, err)
	}
	if message, err := queues.Answer(reply); err == nil {
		t.Errorf("it is answered twice: %s", message)
	}
}
