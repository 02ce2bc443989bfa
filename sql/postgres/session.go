package postgres

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql/postgres/internal/statement"
)

// A session is one connection, with one goroutine that reads from the guest and one that reads from the server.
//
// A batch is what the guest sends up to a Sync, or one Query; the server ends it with ReadyForQuery. A batch streams, but
// begins only after the previous one has ended, so that it is judged by the server's real state: which names it knows,
// how it reads text, and whether it is read-only.
type session struct {
	ctx    context.Context
	proxy  protocols.Session
	in     *reader
	out    protocols.Sink
	server *protocols.Server
	// midMessage says that the guest has received only a part of a message, so that no error can be sent to it.
	midMessage bool

	// Only the goroutine that reads from the guest uses these.
	*sessionState
	poolerState
	// anyWrite and anyCall are the rulings on a write and on a call of any function. They give each batch its mode.
	anyWrite, anyCall protocols.BatchVerdict
	tableProbes       []tableProbe
	planCache         map[*statement.Statement]*ruledPlan
	// queryCache has the results of verbot's queries about the catalogs.
	queryCache  map[string]queryResult
	batchNumber uint64
	// batchOpen says that a batch has begun and not ended, and batchSent that the server has been sent some of it.
	batchOpen, batchSent bool
	// txn is the transaction once all that has been sent has run.
	txn            transaction
	lockCanBeReset bool
	// mayRollBack says that an error in this batch may leave a transaction for verbot to roll back.
	mayRollBack bool
	// savepointName names verbot's read-only savepoint, and scratchName the statement and portal in which it runs its own SQL.
	savepointName, scratchName string

	// Both goroutines use these, under mu.
	mu           sync.Mutex
	stateChanged sync.Cond
	status       byte
	settings     map[string]string
	// saved has the settings that each transaction behind a pooler is given.
	saved map[string]string
	// pending has the steps of the batch that the server has not completed.
	pending []step
	// serverTxn is the transaction after the steps that the server has completed.
	serverTxn     transaction
	awaitingReady bool
	// batchFailed says that the server skips the rest of the batch.
	batchFailed bool
	// internalBatch says that the batch is verbot's own, so that the guest sees nothing of it. internalRows collects its rows.
	internalBatch bool
	internalRows  []string
	// copyInRequests counts the server's CopyInResponses, less the guest's CopyDones and CopyFails, which may come first.
	copyInRequests int
	// greeting says that the guest still waits for its first ReadyForQuery. It gets that of verbot's first batch.
	greeting bool
	// refusalMarker is the word that the server has been sent in place of a refused statement. refusal replaces the error that it causes.
	refusalMarker string
	refusal       *pgproto3.ErrorResponse
	endErr        error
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

func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.stateChanged.Broadcast()
}

// await returns once the server's responses have made a condition true.
func (s *session) await(condition func() bool) error {
	if err := s.server.Out.Flush(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !condition() && s.endErr == nil {
		s.stateChanged.Wait()
	}
	return s.endErr
}
