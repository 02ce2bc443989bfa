package postgres

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// Behind a pooler, each transaction may get a backend that other clients have used and will use. So the guest's session lives
// here: its prepared statements, and, unless it may write freely, its settings. Each transaction is given what it needs of
// them, and is rolled back if it has only read, which also undoes what a function has set.

// maxPreparedBytes bounds the texts of the prepared statements that a pooled session keeps.
const maxPreparedBytes = 64 << 20

// doNothing replaces a statement of the guest's that verbot carries out itself. It returns no rows and takes no snapshot.
const doNothing = "UNLISTEN verbot_nothing"

// A poolerState is what verbot keeps of a session behind a pooler.
type poolerState struct {
	// pooled says that the connection may not have a backend to itself.
	pooled bool
	// unnamed is the backend's unnamed statement in this batch.
	unnamed *prepared
	// keptBytes is at least the size of the prepared statements' texts.
	keptBytes int
	// hasChangedSettings says that the guest has changed a setting that verbot keeps.
	hasChangedSettings bool
	// atLogin has the values that the search path and the role had at login.
	atLogin map[string]string
	// saving says that this batch has asked for the values of the settings that the guest has changed.
	saving bool
	// listens says that a rule has let the guest LISTEN.
	listens bool
}

// setUpBackend opens the transaction for a statement, and gives it the guest's settings and prepared statements.
func (sc *script) setUpBackend(st *statement.Statement, p *statementPlan) {
	s, txn := sc.session, &sc.txn
	if st.Control.EndsTransaction() || st.Control == statement.RollbackToSavepoint {
		return
	}
	if s.mode == writesAllowed {
		// The path is pinned so that a name means the table that was judged.
		if !st.Standalone && st.Control != statement.Begin && (s.hasTableRules || s.hasChangedSettings) {
			sc.applySettings()
		}
		return
	}
	if st.Standalone && !st.ResetsAll && !txn.inBlock && !txn.wrapped {
		// The server's refusal to run it in a transaction is better than a change to the wrong table or rows.
		runsCode := st.Unparsed || slices.ContainsFunc(st.Uses, func(u sql.Use) bool { return u.Verb == "do" || u.Verb == "call" })
		if s.hasChangedPathOrRole() || s.hasChangedSettings && runsCode {
			sc.applySettings()
		}
		return
	}
	txn.contained = true
	if !txn.inBlock && !txn.wrapped {
		sc.wrapInBlock(st.Control == statement.Begin)
	}
	if st.Control != statement.Begin {
		sc.applySettings()
		sc.loadStatements(st, p)
	}
}

// wrapInBlock opens a block of verbot's, unless the guest is about to open one that will do. The guest's defaults for a transaction
// are applied here, since the server looks at them before any other setting can be given.
func (sc *script) wrapInBlock(guestBegins bool) {
	var characteristics []string
	for _, name := range []string{"transaction_isolation", "transaction_deferrable", "transaction_read_only"} {
		value, saved := sc.session.savedSetting("default_" + name)
		if saved && value != "off" {
			characteristics = append(characteristics, setLocal(name, value))
		}
	}
	if guestBegins && characteristics == nil {
		return
	}
	sc.txn.wrapped = true
	if sc.session.mode == writesDenied {
		sc.txn.locked = true
		sc.add("BEGIN READ ONLY")
	} else {
		sc.add("BEGIN")
	}
	for _, text := range characteristics {
		sc.add(text)
	}
}

// loadStatements has the backend hold the guest's own statement under each name that is run, and none under one that is prepared.
func (sc *script) loadStatements(st *statement.Statement, p *statementPlan) {
	if st.Prepares != "" && sc.message != msgParse {
		sc.unload(truncateName(st.Prepares))
	}
	for _, wanted := range p.executes {
		if slices.Contains(sc.txn.loaded, wanted) {
			continue
		}
		if wanted.source == "" {
			sc.err = refusalError("behind a connection pooler, EXECUTE runs only what PREPARE has prepared on this connection")
			return
		}
		sc.unload(wanted.name)
		sc.txn.loaded = append(slices.Clip(sc.txn.loaded), wanted)
		sc.add(wanted.source)
	}
}

func (sc *script) unload(name string) {
	at := slices.IndexFunc(sc.txn.loaded, func(n namedStatement) bool { return n.name == name })
	if at < 0 {
		return
	}
	sc.txn.loaded = slices.Concat(sc.txn.loaded[:at], sc.txn.loaded[at+1:])
	sc.add("DEALLOCATE " + quoteName(name))
}

// unloadAll removes the guest's prepared statements from the backend, which no rollback does.
func (sc *script) unloadAll() {
	for len(sc.txn.loaded) > 0 {
		sc.unload(sc.txn.loaded[0].name)
	}
}

// contain records what a statement of the guest's changes in the session, and replaces one that would reach other clients.
func (sc *script) contain(guest *part, st *statement.Statement, p *statementPlan) {
	txn := &sc.txn
	replace := func(text, tag string) { guest.text, guest.step.tag = text, tag }
	if !txn.contained || sc.session.mode == writesAllowed {
		sc.releaseSettings(st, p)
		if p.deallocated != nil && p.deallocated.parse != nil { // which the backend does not have
			replace(doNothing, "DEALLOCATE")
		}
		return
	}
	sc.trackSavepoints(st)
	sc.readBeforeLocalChange(p.setsLocally)
	sc.recordSettings(st, p)
	sc.checkCursors(st, p)
	switch {
	case st.ClosesAll && !sc.session.hasHeldCursor:
		sc.closeOwnCursors()
		replace(doNothing, "CLOSE CURSOR ALL")
	case onlyUnlocksAll(st) && !sc.session.hasAdvisoryLock:
		replace(unlockNothing, "SELECT 1")
	case st.DiscardsTemp && sc.session.hasTempTable: // a rollback would bring the tables back
		txn.hasEffects = true
	case st.DiscardsTemp:
		replace(doNothing, "DISCARD TEMP")
	case st.DeallocatesAll && st.ResetsAll:
		sc.discardBackendState()
		replace("RESET ALL", "DISCARD ALL")
	case st.DeallocatesAll:
		replace(doNothing, "DEALLOCATE ALL")
	case st.Deallocates != "":
		replace(doNothing, "DEALLOCATE")
	case st.Prepares != "":
		txn.loaded = append(slices.Clip(txn.loaded), namedStatement{truncateName(st.Prepares), p.nameChanges[0].to})
	case st.Listens:
		sc.session.listens = true
	case sc.session.listens && st.Uses[0].Verb == "listen": // UNLISTEN takes effect at commit
		txn.hasEffects = true
	}
}

// keepSources gives each statement that PREPARE names its text.
func (s *session) keepSources(text string, statements []statement.Statement, p *plan) error {
	size := 0
	for i := range statements {
		if statements[i].Prepares != "" {
			source := textOf(text, statements, i) + "\n" // which ends a comment
			p.statements[i].nameChanges[0].to.source = source
			size += len(source)
		}
	}
	return s.checkTextLimit(size)
}

// checkTextLimit refuses to keep more of the prepared statements' texts than the limit.
func (s *session) checkTextLimit(size int) error {
	if size == 0 {
		return nil
	}
	s.keptBytes += size
	if s.keptBytes <= maxPreparedBytes {
		return nil
	}
	s.keptBytes = size // the count has included those that are gone
	for _, p := range s.prepared {
		s.keptBytes += len(p.parse) + len(p.source)
	}
	if s.keptBytes > maxPreparedBytes {
		return refusalError(fmt.Sprintf("behind a connection pooler, the prepared statements may have %d MiB in all", maxPreparedBytes>>20))
	}
	return nil
}

// loadUnnamed makes a statement that the guest has parsed the backend's unnamed one. No name of the guest's is used there:
// under it, a backend could lack the statement, have another client's, or pass the guest's on to another client.
func (s *sender) loadUnnamed(p *prepared) {
	if s.unnamed == p {
		return
	}
	s.expect(step{doneOn: parseComplete, hidden: true, txn: s.txn})
	_ = s.in.forward(s.server.Out, msgParse, p.parse, 0) // Flush reports the error
	s.unnamed = p
}

// detectPooler finds out whether the connection has a backend to itself. A pooler has to make up the key for cancelling,
// so its process id is not the backend's. If the query fails, the connection counts as pooled.
func (s *session) detectPooler() error {
	s.pooled = true
	rows, err := s.runInternalBatch(slices.Concat([]string{"SELECT pg_catalog.pg_backend_pid()"}, pathQueries)...)
	if err != nil || len(rows) == 0 {
		s.scope.Path = nil
		return err
	}
	pid := binary.BigEndian.Uint32([]byte(s.server.Key))
	s.pooled = rows[0] != strconv.FormatUint(uint64(pid), 10)
	s.recordSearchPath(rows[1:], true)
	s.atLogin = s.savedSettings()
	s.update(func() { s.atLogin["session_authorization"] = s.settings["session_authorization"] })
	return nil
}
