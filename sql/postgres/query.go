package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// queryCacheTTL is how long the result of a query about the catalogs is cached.
	queryCacheTTL = time.Minute
	// maxCachedQueries bounds that cache, since the guest chooses the names that are looked up.
	maxCachedQueries = 1024
	// queryTimeout bounds a query on a second connection, for which a pooler may have no backend.
	queryTimeout = 10 * time.Second
)

var errNoValue = errors.New("the server returned no value")

func randomName() string { return "verbot_" + rand.Text() }

// runInternalBatch runs statements of verbot's as a batch of their own, and returns the first value of each row, or nil if one fails.
// The guest sees nothing of them.
func (s *sender) runInternalBatch(statements ...string) (rows []string, err error) {
	var guestFailed bool
	s.update(func() {
		guestFailed = s.batchFailed
		s.awaitingReady, s.internalBatch = true, true
		s.batchFailed, s.internalRows = false, []string{}
	})
	if guestFailed { // perhaps in a statement of verbot's, whose portal is then still open
		s.scratchName = randomName()
	}
	for _, text := range statements {
		s.sendInternal(text)
	}
	send(s.server.Out, &pgproto3.Sync{})
	err = s.await(func() bool { return !s.awaitingReady })
	s.update(func() {
		if !s.batchFailed {
			rows = s.internalRows
		}
		s.batchFailed, s.internalRows = guestFailed, nil
	})
	if rows == nil { // the server may still have the name
		s.scratchName = randomName()
	}
	return rows, err
}

// rollBackFailed rolls back a block of verbot's that an error has left open. The guest has been told that it is in none.
func (s *sender) rollBackFailed() error {
	var txn transaction
	var running bool
	err := s.await(func() bool {
		txn, running = s.serverTxn.resume(s.status), s.awaitingReady
		return !running || s.copyInRequests > 0
	})
	if err != nil || running || !txn.wrapped {
		return err
	}
	statements := []string{"ROLLBACK"}
	for _, loaded := range txn.loaded {
		statements = append(statements, "DEALLOCATE "+quoteName(loaded.name))
	}
	rows, err := s.runInternalBatch(statements...)
	if err == nil && rows == nil {
		return refusalError("the server would not roll back a failed statement")
	}
	return err
}

type queryResult struct {
	value string
	err   error
	at    time.Time
	batch uint64
}

// queryCatalog uses the guest's own connection where it can: behind a pooler, the guest may hold the last backend.
func (s *sender) queryCatalog(query string) (string, error) {
	// The guest has chosen the search path, and could have put operators in it.
	const safePath = "pg_catalog, pg_temp"
	inTransaction := s.txn.inBlock || s.txn.wrapped
	if !inTransaction && !s.batchSent {
		rows, err := s.runInternalBatch(setConfig("search_path", safePath), query)
		return onlyRow(rows[min(len(rows), 1):], err)
	}
	// In a transaction a query fixes the snapshot, so a second connection is better where one is likely to be had.
	canInterrupt := inTransaction && !s.txn.aborted
	if !canInterrupt || !s.pooled {
		ctx, cancel := context.WithTimeout(s.ctx, queryTimeout)
		defer cancel()
		value, err := s.server.Query(ctx, query)
		if err == nil || !canInterrupt {
			return value, err
		}
	}
	savepoint := randomName()
	statements := []string{
		"SAVEPOINT " + savepoint, setLocal("search_path", safePath), query, "ROLLBACK TO " + savepoint, "RELEASE " + savepoint,
	}
	return onlyRow(s.runInTransaction(statements...))
}

func onlyRow(rows []string, err error) (string, error) {
	if err != nil || len(rows) != 1 {
		return "", errors.Join(errNoValue, err)
	}
	return rows[0], nil
}

// runInTransaction runs statements of verbot's in the guest's transaction, and waits for their rows. If one fails, so does the transaction.
func (s *sender) runInTransaction(statements ...string) (rows []string, err error) {
	if !s.batchSent {
		return s.runInternalBatch(statements...)
	}
	for _, text := range statements {
		s.inject(text, step{txn: s.txn, collectsRows: true})
	}
	err = s.waitForPending()
	s.update(func() {
		if !s.batchFailed {
			rows = s.internalRows
		}
		s.internalRows = nil
	})
	return rows, err
}
