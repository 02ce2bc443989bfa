package postgres

import (
	"fmt"
	"strings"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// No rollback undoes what is done to a held cursor or to an advisory lock of the session. On a shared backend they may be
// another client's, so the guest leaves none unless a rule allows it, and is kept from those that it finds.

// addSharedBackendUses accounts for what a statement leaves on a shared backend, or takes from what other clients have left there.
func (p *planner) addSharedBackendUses(s statement.Statement, depth int) {
	const stays = "behind a connection pooler, it would stay on a backend that other clients use"
	v := &p.state
	if s.Listens {
		p.use(sql.Use{Verb: "listen", Effect: protocols.Write, Note: stays})
	}
	if s.RunsAtCommit {
		p.use(sql.Use{Verb: "fetch", Effect: protocols.Write, Note: "the cursor is WITH HOLD: " + stays})
	}
	if s.Seeds {
		p.use(sql.Use{Verb: "call", Effect: protocols.Write, Schema: "pg_catalog", Name: "setseed", Note: "it seeds random(): " + stays})
	}
	v.hasHeldCursor = v.hasHeldCursor || s.RunsAtCommit
	v.hasAdvisoryLock = v.hasAdvisoryLock || s.Locks
	v.hasTempTable = v.hasTempTable || s.CreatesTemp

	for _, cursor := range []string{s.Fetches, s.Closes} {
		if v.mayBeOtherClientsCursor(cursor) {
			p.current.undeclared = append(p.current.undeclared, truncateName(cursor))
		}
	}
	if s.Fetches != "" && v.portals[truncateName(s.Fetches)] == nil {
		const foreign = "behind a connection pooler, a cursor that this transaction has not declared may be another client's"
		p.use(sql.Use{Verb: "select", Effect: protocols.Read, Extent: sql.Database, Note: foreign})
	}

	// Only a statement that the guest sends itself can be replaced.
	const foreign = "behind a connection pooler, it could end another client's cursor or advisory lock"
	if s.ClosesAll && depth > 0 && !v.hasHeldCursor {
		p.use(sql.Use{Verb: "fetch", Effect: protocols.Write, Note: foreign})
	}
	isReplaced := depth == 0 && onlyUnlocksAll(&s)
	if s.Unlocks != "" && !isReplaced && !v.hasAdvisoryLock {
		p.use(sql.Use{Verb: "call", Effect: protocols.Write, Schema: "pg_catalog", Name: s.Unlocks, Note: foreign})
	}
}

func (v *sessionState) mayBeOtherClientsCursor(cursor string) bool {
	return cursor != "" && !v.hasHeldCursor && v.portals[truncateName(cursor)] == nil
}

// unlockNothing has the result of the statement that onlyUnlocksAll finds.
const unlockNothing = "SELECT CAST('' AS pg_catalog.void) AS pg_advisory_unlock_all"

// onlyUnlocksAll reports whether a statement is the one by which drivers clean up a connection, which must not fail.
func onlyUnlocksAll(st *statement.Statement) bool {
	return strings.EqualFold(st.Text, "SELECT pg_advisory_unlock_all()")
}

// checkCursors has the server fail if the statement uses a held cursor that the guest has not declared.
// One that is not held has been opened in this transaction, as by a function.
func (sc *script) checkCursors(st *statement.Statement, p *statementPlan) {
	for _, name := range p.undeclared {
		sc.add("SELECT CAST(pg_catalog.textcat('verbot: refused: another client of the pool holds the cursor ', " +
			"name) AS pg_catalog.int4) FROM pg_catalog.pg_cursors WHERE is_holdable AND pg_catalog.texteq(name, " + quoteText(name) + ")")
	}
	sc.txn.declared = sc.txn.declared || st.Declares != ""
}

// closeTransactionCursors is the code of a DO block. It closes each cursor that is not held, but for the portal in which it runs.
const closeTransactionCursors = `DECLARE c pg_catalog.text; BEGIN FOREACH c IN ARRAY ARRAY(` +
	`SELECT name FROM pg_catalog.pg_cursors WHERE NOT is_holdable AND pg_catalog.textne(name, '') AND pg_catalog.textne(name, %s)` +
	`) LOOP EXECUTE pg_catalog.format('CLOSE %%I', c); END LOOP; END`

// closeOwnCursors closes those of this transaction. Only the server knows which a function has opened, or a rollback has closed.
func (sc *script) closeOwnCursors() {
	if sc.txn.declared || sc.txn.called {
		sc.add("DO " + quoteText(fmt.Sprintf(closeTransactionCursors, quoteText(sc.session.scratchName))))
	}
}

// discardBackendState does what DISCARD ALL does beyond RESET ALL, as far as the guest has been allowed to make it necessary.
func (sc *script) discardBackendState() {
	if sc.session.hasChangedPathOrRole() {
		sc.add("RESET SESSION AUTHORIZATION")
		sc.add("RESET ROLE")
	}
	if sc.session.hasHeldCursor {
		sc.add("CLOSE ALL")
	}
	if sc.session.hasAdvisoryLock {
		sc.add("SELECT pg_catalog.pg_advisory_unlock_all()")
	}
	if sc.session.hasTempTable {
		sc.txn.hasEffects = true // a rollback would bring the tables back
		sc.add("DISCARD TEMP")
	}
	if sc.session.listens {
		sc.txn.hasEffects = true // UNLISTEN takes effect at commit
		sc.add("UNLISTEN *")
	}
}
