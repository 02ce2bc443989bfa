package postgres

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"verbot/protocols"
	"verbot/sql/postgres/internal/statement"
)

// A session is one connection, with one goroutine that reads from the guest and one that reads from the server.
//
// A batch is what the guest sends up to a Sync, or one Query; the server ends it with ReadyForQuery. A batch streams, but
// begins only after the previous one has ended, so that it is judged by the server's real state: which names it knows,
// how it reads text, and whether it is read-only.
type session struct {
	*sender
	*sessionState

	policy    *policyProbes
	catalog   *serverCatalog
	planCache map[*statement.Statement]*ruledPlan

	lockCanBeReset bool
	// savepointName names verbot's read-only savepoint.
	savepointName string
}

func newSession(ctx context.Context, proxy protocols.Session) *session {
	server := &serverSide{proxy: proxy, out: proxy.Guest(), saved: map[string]string{}}
	return &session{
		sender:        &sender{serverSide: server, ctx: ctx, scratchName: randomName()},
		planCache:     map[*statement.Statement]*ruledPlan{},
		savepointName: randomName(),
	}
}

// relay runs both sides until one ends. The guest's side may outlast it, until its connection is closed.
func (s *session) relay() error {
	s.stateChanged.L = &s.mu
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { s.server.Conn.Close() })
	go func() {
		defer func() {
			if v := recover(); v != nil {
				stop(fmt.Errorf("%w (%v)", refusalError("verbot failed on this message; the trace has the details"), v))
			}
		}()
		stop(s.readFromGuest())
	}()
	err := s.readFromServer()
	s.update(func() { s.endErr = io.EOF })
	return cmp.Or(context.Cause(ctx), err)
}
