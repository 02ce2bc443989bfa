package postgres

// A writeMode is what the policy in force does with a change to the database.
type writeMode uint8

const (
	writesDenied writeMode = iota
	// writesLimited says that some are allowed or asked about. The lock is lifted for those statements alone.
	writesLimited
	// writesAllowed says that any function may be called, and so may write. A lock would then stop nothing.
	writesAllowed
)

// A transaction is the state of the server's current transaction. Nothing of the lock outlasts it, since behind a pooler the next
// transaction may run on another backend. It is a value: copies share slices that are never changed in place.
type transaction struct {
	// inBlock says that the guest has opened a transaction block. wrapped says that verbot has, around statements that the
	// guest sent outside one. At most one of them is true.
	inBlock, wrapped bool
	aborted          bool

	// locked says that it is known to be read-only. inLockSavepoint says that it is so only inside verbot's savepoint.
	locked, inLockSavepoint bool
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
	// settingsApplied says that the guest's settings have been applied to it.
	settingsApplied bool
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
	if status == statusIdle {
		return transaction{}
	}
	t.inBlock, t.aborted = !t.wrapped, status == statusAborted
	if t.aborted {
		// The guest's rollback ends verbot's savepoint, which is the innermost.
		t.locked, t.inLockSavepoint = false, false
	}
	return t
}
