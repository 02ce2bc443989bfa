package vm

import (
	"os/exec"
	"testing"

	"verbot/internal/host/wire"
)

func TestAGuardThatFailsLaterIsReportedWithItsPath(t *testing.T) {
	conn, theirs, err := wire.Pair[initReply, initRequest]()
	if err != nil {
		t.Fatal(err)
	}
	g := &namespaces{conn: conn, init: exec.Command("sleep", "600"), done: make(chan struct{}), waiting: map[int]chan initReply{}}
	g.init.Stdin = theirs // so that the connection ends with the process, as it does with init
	if err := g.init.Start(); err != nil {
		t.Fatal(err)
	}
	go g.receive()
	go func() {
		defer theirs.Close()
		theirs.Read(make([]byte, 1))
		g.deliver(initReply{ID: 1, Failure: "guarding /opt/key: input/output error"})
	}()
	var told error
	g.guardOrClose([]Guard{{Path: "/opt/key"}}, func(err error) { told = err })
	if told == nil || told.Error() != "guarding /opt/key: input/output error" || g.init.ProcessState == nil {
		t.Errorf("the cause is %v, and init is %v", told, g.init.ProcessState)
	}
}
