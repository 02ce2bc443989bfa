package postgres

import (
	"slices"

	"verbot/sql/postgres/internal/statement"
)

const (
	lockStatement = "SET transaction_read_only = on"

	// checkUnchanged fails if the transaction has written. Before version 16, a function can make a read-only transaction
	// writable by resetting transaction_read_only.
	checkUnchanged = "SELECT CAST(pg_catalog.textcat(" +
		"'verbot: refused: a function has turned the read-only lock off and written, in transaction ', " +
		"CAST(pg_catalog.txid_current_if_assigned() AS pg_catalog.text)) AS pg_catalog.int4)"
)

// A script is what the server is sent for one message of the guest's: its statements, with verbot's own around them.
// All of it goes in one batch, so that the server skips the guest's statement if one of verbot's before it fails,
// as it does when the guest cancels it.
type script struct {
	session *session
	// message is the type of the guest's message.
	message byte
	// mayWrite says that the message has been judged as one that runs without the lock.
	mayWrite bool
	// alone says that the message is a Query of one statement, which ends the transaction unless a block is open.
	alone bool
	// hasEffects says that the message has an action that is more than a read.
	hasEffects bool

	// txn is the transaction once the parts so far have run.
	txn   transaction
	parts []part

	// saves says that it reads back settings that the guest has changed, and released has those that it leaves to the server.
	saves    bool
	released []string
	err      error
}

// A part is one statement of a script.
type part struct {
	// guest is the statement's index in the guest's message, or -1 for one that verbot adds.
	guest int
	// text is set unless the guest's statement is sent as it came.
	text string
	step step
}

func (s *session) newScript(message byte, mayWrite bool) *script {
	return &script{session: s, message: message, mayWrite: mayWrite, txn: s.txn}
}

// add appends a statement of verbot's. The caller has already given txn its effect.
func (sc *script) add(text string) {
	sc.parts = append(sc.parts, part{guest: -1, text: text, step: step{hidden: true, txn: sc.txn}})
}

// addPreamble appends what must precede a statement when it is parsed, planned or run.
func (sc *script) addPreamble(st *statement.Statement, p *statementPlan) {
	if sc.txn.aborted { // in which nothing runs but its end
		return
	}
	if st.Unparsed && sc.txn.wrapped && sc.message == msgQuery { // it may be several statements, so nothing of verbot's can follow it
		sc.finish()
	}
	if sc.session.pooled {
		sc.setUpBackend(st, p)
	}
	if sc.message == msgParse || sc.message == msgDescribe {
		return
	}
	switch {
	case sc.session.mode == writesAllowed, sc.mayWrite && p.writes:
		sc.releaseLockSavepoint()
		sc.txn.locked, sc.txn.writable = false, true
	case sc.message == msgFunctionCall && sc.session.mode == writesLimited: // lo_open writes nothing, but may open an object for writing
		sc.releaseLockSavepoint()
	case st.Control == statement.NoControl:
		sc.lockRead(st)
	default:
		sc.releaseLockSavepoint()
		// COMMIT runs the queries of held cursors, and a lock that is set after SAVEPOINT ends with it.
		needsLock := st.Control == statement.Commit || st.Control == statement.Adjust
		if needsLock && sc.txn.inBlock && sc.session.mode == writesDenied {
			sc.lock()
		}
	}
}

// lockRead keeps a statement that has been judged as a read from writing, as it could through a view or a function.
// A read-only transaction cannot be made writable again. So where a write may follow or has gone before,
// the read runs in a read-only savepoint, for which verbot opens a block if the guest has not.
func (sc *script) lockRead(st *statement.Statement) {
	txn := &sc.txn
	switch {
	case st.Standalone && st.ResetsAll: // DISCARD ALL has to come first in its transaction
	case sc.session.mode == writesDenied, txn.readOnly, sc.alone && !txn.inBlock && !txn.writable:
		sc.lock()
	case !txn.inLockSavepoint:
		if !txn.inBlock && !txn.wrapped {
			txn.wrapped = true
			sc.add("BEGIN")
		}
		sc.add("SAVEPOINT " + sc.session.savepointName)
		txn.inLockSavepoint = true
		sc.add("SET LOCAL transaction_read_only = on")
	}
	txn.holdsCursor = txn.holdsCursor || st.RunsAtCommit
}

// lockHeldCursors keeps the queries that a commit runs from writing. Deferred triggers may have to, so they run first.
func (sc *script) lockHeldCursors() {
	sc.runDeferredTriggers()
	sc.lock()
}

func (sc *script) runDeferredTriggers() {
	sc.releaseLockSavepoint()
	if sc.txn.writable {
		sc.add("SET CONSTRAINTS ALL IMMEDIATE")
	}
}

func (sc *script) lock() {
	if sc.txn.locked {
		return
	}
	sc.releaseLockSavepoint()
	sc.txn.locked = true
	sc.add(lockStatement)
}

func (sc *script) releaseLockSavepoint() {
	if sc.txn.inLockSavepoint {
		sc.txn.inLockSavepoint = false
		sc.add("RELEASE " + sc.session.savepointName)
	}
}

// addGuestStatement appends the guest's statement of that index, with what must precede and follow it.
func (sc *script) addGuestStatement(index int, st *statement.Statement, p *statementPlan) {
	sc.addPreamble(st, p)
	txn := &sc.txn
	txn.hasEffects = txn.hasEffects || sc.hasEffects || sc.session.mode == writesAllowed
	txn.called = txn.called || p.calls
	guest := part{guest: index, step: step{undo: p.nameChanges}}
	if st.Control.EndsTransaction() {
		sc.addTransactionEnd(guest, st)
		return
	}
	switch {
	case st.Control == statement.Begin:
		guest.step.quiet = txn.wrapped // the server warns that a block is open already
		txn.inBlock, txn.wrapped = true, false
	case st.Control == statement.RollbackToSavepoint:
		txn.aborted = false
	case st.Standalone && !txn.inBlock && !txn.wrapped: // the server may commit at once
		txn.settingsApplied = false
	}
	if st.Control != statement.NoControl {
		txn.readOnly = st.ReadOnly
	}
	if st.Control != statement.NoControl || st.Standalone || sc.hasEffects {
		txn.locked = false
	}
	if sc.session.pooled {
		sc.contain(&guest, st, p)
	}
	guest.step.txn = *txn
	sc.parts = append(sc.parts, guest)
}

// addTransactionEnd appends the guest's statement that ends the transaction.
func (sc *script) addTransactionEnd(guest part, st *statement.Statement) {
	commits := st.Control != statement.Rollback && !sc.txn.aborted
	sc.beforeEnd(commits)
	old := sc.txn
	if commits && old.contained && !old.hasEffects && (old.inBlock || old.wrapped) {
		guest.text, guest.step.tag = "ROLLBACK", "COMMIT"
		if st.Chains {
			guest.text = "ROLLBACK AND CHAIN"
		}
	}
	sc.txn = transaction{loaded: old.loaded}
	if st.Chains {
		sc.txn.inBlock, sc.txn.wrapped = old.inBlock, old.wrapped
	}
	guest.step.txn = sc.txn
	sc.parts = append(sc.parts, guest)
	sc.afterEnd(old, commits)
}

// finish appends what ends a batch: outside a block of the guest's, that is the end of the transaction.
func (sc *script) finish() {
	if sc.txn.inBlock {
		return
	}
	sc.beforeEnd(true)
	old := sc.txn
	sc.txn = transaction{}
	switch {
	case !old.wrapped:
		return
	case old.hasEffects, !old.contained:
		sc.add("COMMIT")
	default:
		sc.add("ROLLBACK")
	}
	sc.afterEnd(old, true)
}

// beforeEnd appends the last statements of a transaction. Whatever decides whether it may commit belongs here.
func (sc *script) beforeEnd(commits bool) {
	txn := &sc.txn
	if txn.aborted {
		return
	}
	first := len(sc.parts)
	if commits && txn.holdsCursor {
		sc.lockHeldCursors()
	}
	mayHaveWritten := txn.writable && txn.hasEffects
	if commits && txn.called && !mayHaveWritten && sc.session.lockCanBeReset {
		sc.add(checkUnchanged)
	}
	if commits {
		sc.saveSettings()
	}
	sc.unloadAll()
	for i := first; i < len(sc.parts); i++ {
		sc.parts[i].step.beforeEnd = true
	}
}

func (sc *script) afterEnd(old transaction, committed bool) {
	sc.unloadAll() // which an aborted transaction could not do
	if committed {
		sc.keepEncoding(old.changed)
	}
}

// isPlain reports whether the script is the guest's statements alone, as they came.
func (sc *script) isPlain() bool {
	return !slices.ContainsFunc(sc.parts, func(p part) bool { return p.text != "" })
}
