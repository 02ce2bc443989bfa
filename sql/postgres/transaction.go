package postgres

import (
	"slices"

	"verbot/sql/postgres/internal/statement"
)

// A writeMode is what the policy in force does with a change to the database.
type writeMode uint8

const (
	writesDenied writeMode = iota
	// writesLimited says that some are allowed or asked about. The lock is lifted for those statements alone.
	writesLimited
	// writesAllowed says that any function may be called, and so may write. A lock would then stop nothing.
	writesAllowed
)

// A transaction is the state of the server's current one. Nothing of the lock outlasts it, since behind a pooler the next
// transaction may run on another backend. It is a value: copies share slices that are never changed in place.
type transaction struct {
	// inBlock says that the guest has opened a transaction block. wrapped says that verbot has, around statements that the
	// guest sent outside one. At most one of them is true.
	inBlock, wrapped bool
	aborted          bool

	// locked says that it is known to be read-only. guarded says that it is so only inside verbot's savepoint.
	locked, guarded bool
	// readOnly says that the guest has declared it so, and holdsCursor that its commit runs the query of a cursor.
	readOnly, holdsCursor bool
	// writable says that it has run, or planned, a statement that may write.
	writable bool
	// hasEffects says that the policy has allowed more in it than reads, so that it has to be committed.
	hasEffects bool
	// called says that it has called a function that is not built in.
	called bool

	// contained says that it runs on a pooled backend, and must leave nothing there.
	contained bool
	// configured says that the guest's settings have been applied to it.
	configured bool
	// changed has the settings that the guest has changed in it for the session.
	changed []changedSetting
	// savepoints has the guest's own, the innermost last.
	savepoints []savepoint
	// loaded has the statements that PREPARE has put on the pooled backend.
	loaded []namedStatement
	// declared says that the guest has declared a cursor in it.
	declared bool
}

type namedStatement struct {
	name string
	*prepared
}

// resume returns the transaction as the status at the end of a batch shows it.
func (t transaction) resume(status byte) transaction {
	if status == idle {
		return transaction{}
	}
	t.inBlock, t.aborted = !t.wrapped, status == aborted
	if t.aborted {
		// The guest's rollback ends verbot's savepoint, which is the innermost.
		t.locked, t.guarded = false, false
	}
	return t
}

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

// prepare appends what must precede a statement when it is parsed, planned or run.
func (sc *script) prepare(st *statement.Statement, p *planned) {
	if sc.txn.aborted { // in which nothing runs but its end
		return
	}
	if st.Opaque && sc.txn.wrapped && sc.message == askQuery { // it may be several statements, so nothing of verbot's can follow it
		sc.finish()
	}
	if sc.session.pooled {
		sc.setUpBackend(st, p)
	}
	if sc.message == askParse || sc.message == askDescribe {
		return
	}
	switch {
	case sc.session.mode == writesAllowed, sc.mayWrite && p.writes:
		sc.releaseGuard()
		sc.txn.locked, sc.txn.writable = false, true
	case sc.message == askCall && sc.session.mode == writesLimited: // lo_open writes nothing, but may open an object for writing
		sc.releaseGuard()
	case st.Control == statement.NoControl:
		sc.lockRead(st)
	default:
		sc.releaseGuard()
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
	case !txn.guarded:
		if !txn.inBlock && !txn.wrapped {
			txn.wrapped = true
			sc.add("BEGIN")
		}
		sc.add("SAVEPOINT " + sc.session.ownName)
		txn.guarded = true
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
	sc.releaseGuard()
	if sc.txn.writable {
		sc.add("SET CONSTRAINTS ALL IMMEDIATE")
	}
}

func (sc *script) lock() {
	if sc.txn.locked {
		return
	}
	sc.releaseGuard()
	sc.txn.locked = true
	sc.add(lockStatement)
}

func (sc *script) releaseGuard() {
	if sc.txn.guarded {
		sc.txn.guarded = false
		sc.add("RELEASE " + sc.session.ownName)
	}
}

// run appends the guest's statement of that index, with what must precede and follow it.
func (sc *script) run(index int, st *statement.Statement, p *planned) {
	sc.prepare(st, p)
	txn := &sc.txn
	txn.hasEffects = txn.hasEffects || sc.hasEffects || sc.session.mode == writesAllowed
	txn.called = txn.called || p.calls
	guest := part{guest: index, step: step{undo: p.renames}}
	if st.Control.EndsTransaction() {
		sc.end(guest, st)
		return
	}
	switch {
	case st.Control == statement.Begin:
		guest.step.quiet = txn.wrapped // the server warns that a block is open already
		txn.inBlock, txn.wrapped = true, false
	case st.Control == statement.RollbackToSavepoint:
		txn.aborted = false
	case st.Standalone && !txn.inBlock && !txn.wrapped: // the server may commit at once
		txn.configured = false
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

// end appends the guest's statement that ends the transaction.
func (sc *script) end(guest part, st *statement.Statement) {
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
		sc.parts[i].step.closing = true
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
