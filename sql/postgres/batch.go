package postgres

import (
	"crypto/rand"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A step is a message, or a statement of a Query, to which the server will respond.
type step struct {
	doneOn completion
	// undo restores the names if the step fails or is skipped. Until the step is sent, it holds the changes themselves.
	undo []nameChange
	// txn is the transaction once the step is done.
	txn transaction

	// hidden says that the guest gets none of its responses but an error, and quiet that it gets no notice.
	hidden, quiet bool
	// beforeEnd says that it comes just before the end of the transaction. If it fails, verbot rolls back, as a failed COMMIT would.
	beforeEnd bool
	// tag, if it is set, replaces the tag of its CommandComplete.
	tag string
	// positionShift is how many characters further on an error's position is than in the text that the guest sent.
	positionShift int
	// saves has the settings whose values its row holds.
	saves []changedSetting
	// collectsRows says that its rows go to internalRows.
	collectsRows bool
	// result, if it is set, receives the first value of its row.
	result *[]byte
}

// expect records steps that are about to be sent, and applies their changes to the names.
func (s *sender) expect(steps ...step) {
	for i := range steps {
		renames := steps[i].undo
		steps[i].undo = nil
		for _, r := range renames {
			steps[i].undo = append(steps[i].undo, r.apply())
		}
	}
	s.batchSent = true
	s.update(func() { s.pending = append(s.pending, steps...) })
}

// expectPlain records a message that leaves the transaction as it is.
func (s *sender) expectPlain(answers completion, renames ...nameChange) {
	s.expect(step{doneOn: answers, undo: renames, txn: s.txn})
}

// beginBatch opens a batch, unless one is open. It undoes the name changes of the steps that the server skipped in the previous one.
func (s *session) beginBatch() error {
	if s.batchOpen {
		return nil
	}
	if s.mayRollBack { // it is still to do if a COPY failed before the guest had ended its rows
		if err := s.rollBackFailed(); err != nil {
			return err
		}
	}
	var failed bool
	s.update(func() {
		for _, missed := range slices.Backward(s.pending) {
			for _, r := range slices.Backward(missed.undo) {
				r.apply()
			}
		}
		failed = s.batchFailed
		s.txn = s.serverTxn.resume(s.status)
		s.pending, s.serverTxn = nil, s.txn
		s.batchFailed, s.refusal = false, nil
		s.copyInRequests = 0
		s.scope.Recoded = !slices.Contains([]string{"UTF8", "SQL_ASCII"}, s.settings["client_encoding"])
	})
	if failed { // the server may still have the name
		s.scratchName = randomName()
	}
	if !s.txn.inBlock {
		clear(s.portals)
	}
	s.mode = s.policy.currentMode()
	s.shared = s.pooled && s.mode != writesAllowed
	s.hasTableRules = s.policy.hasTableRules()
	s.mayRollBack = s.shared
	s.catalog.batchNumber++
	s.batchOpen, s.batchSent = true, false
	s.called = false
	s.saving, s.unnamed = false, nil
	return s.refreshSearchPath()
}

// isSkipping reports whether the server is known to be skipping the rest of the batch, or will be.
func (s *serverSide) isSkipping() (skips bool) {
	s.update(func() { skips = s.batchFailed || s.refusal != nil })
	return skips
}

// recordRefusal returns the text to send in place of a refused one. It is a word that cannot parse, so the server does all that
// follows from an error: it aborts the transaction, and skips the rest of the batch. Only its message is replaced.
func (s *serverSide) recordRefusal(err error) (marker string) {
	refusal := s.errorResponse(err, "ERROR")
	s.update(func() {
		if s.refusal == nil {
			s.refusalMarker, s.refusal = "verbot_refused_"+rand.Text(), refusal
		}
		marker = s.refusalMarker
	})
	return marker
}

// waitForPending waits until the server has responded to what it has been sent of an open batch, or waits for rows.
func (s *serverSide) waitForPending() error {
	send(s.server.Out, &pgproto3.Flush{})
	return s.await(func() bool { return len(s.pending) == 0 || s.batchFailed || s.copyInRequests > 0 })
}

// endBatch records that a message that ends the batch is about to be sent.
func (s *sender) endBatch() {
	s.batchOpen = false
	s.update(func() { s.awaitingReady = true })
}

// sendFailing sends, in place of a message, one that the server fails on.
func (s *sender) sendFailing(kind byte, err error) {
	if s.isSkipping() { // a query of verbot's has failed in the guest's batch
		return
	}
	marker := s.recordRefusal(err)
	if kind == msgQuery || kind == msgFunctionCall {
		s.endBatch()
		send(s.server.Out, &pgproto3.Query{String: marker})
	} else {
		s.expectPlain(parseComplete)
		send(s.server.Out, &pgproto3.Parse{Name: marker, Query: marker})
	}
}
