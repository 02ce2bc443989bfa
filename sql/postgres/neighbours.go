package postgres

import (
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// No rollback undoes what is done to a held cursor or to an advisory lock of the session. On a shared backend they may be
// another client's, so the guest leaves none unless a rule allows it, and is kept from those that it finds.

// addLeftovers accounts for what a statement leaves on a shared backend, or takes from what other clients have left there.
func (p *planner) addLeftovers(s statement.Statement, depth int) {
	const stays = "behind a connection pooler, it would stay on a backend that other clients use"
	v := &p.view
	if s.Listens {
		p.use(sql.Use{Verb: "listen", Effect: protocols.Write, Note: stays})
	}
	if s.RunsAtCommit {
		p.use(sql.Use{Verb: "fetch", Effect: protocols.Write, Note: "the cursor is WITH HOLD: " + stays})
	}
	if s.Seeds {
		p.use(sql.Use{Verb: "call", Effect: protocols.Write, Schema: "pg_catalog", Name: "setseed", Note: "it seeds random(): " + stays})
	}
	v.hasHeld, v.hasLocked = v.hasHeld || s.RunsAtCommit, v.hasLocked || s.Locks

	for _, cursor := range []string{s.Fetches, s.Closes} {
		if v.mayBeAnothers(cursor) {
			p.current.undeclared = append(p.current.undeclared, key(cursor))
		}
	}
	if s.Fetches != "" && v.portals[key(s.Fetches)] == nil {
		const foreign = "behind a connection pooler, a cursor that this transaction has not declared may be another client's"
		p.use(sql.Use{Verb: "select", Effect: protocols.Read, Extent: sql.Database, Note: foreign})
	}

	// Only a statement that the guest sends itself can be replaced.
	const foreign = "behind a connection pooler, it could end another client's cursor or advisory lock"
	if s.ClosesAll && depth > 0 && !v.hasHeld {
		p.use(sql.Use{Verb: "fetch", Effect: protocols.Write, Note: foreign})
	}
	isReplaced := depth == 0 && onlyUnlocksAll(&s)
	if s.Unlocks != "" && !isReplaced && !v.hasLocked {
		p.use(sql.Use{Verb: "call", Effect: protocols.Write, Schema: "pg_catalog", Name: s.Unlocks, Note: foreign})
	}
}

func (v *view) mayBeAnothers(cursor string) bool {
	return cursor != "" && !v.hasHeld && v.portals[key(cursor)] == nil
}

// unlockNothing has the result of the statement that onlyUnlocksAll finds.
const unlockNothing = "SELECT CAST('' AS pg_catalog.void) AS pg_advisory_unlock_all"

// onlyUnlocksAll reports whether a statement is the one by which drivers clean up a connection, which must not fail.
func onlyUnlocksAll(st *statement.Statement) bool {
	return strings.EqualFold(st.Text, "SELECT pg_advisory_unlock_all()")
}

// checkCursors follows the guest's own cursors, and has the server fail if another that the statement uses is a held one.
// One that is not held has been opened in this transaction, as by a function.
func (sc *script) checkCursors(st *statement.Statement, p *planned) {
	for _, name := range p.undeclared {
		sc.add("SELECT CAST(pg_catalog.textcat('verbot: refused: another client of the pool holds the cursor ', " +
			"name) AS pg_catalog.int4) FROM pg_catalog.pg_cursors WHERE is_holdable AND pg_catalog.texteq(name, " + quoteText(name) + ")")
	}
	txn := &sc.txn
	switch {
	case st.Declares != "":
		txn.cursors = append(slices.Clip(txn.cursors), st.Declares)
	case st.Closes != "":
		txn.cursors = slices.DeleteFunc(slices.Clone(txn.cursors), func(name string) bool { return name == st.Closes })
	case st.Control == statement.RollbackToSavepoint: // which closes some of them
		txn.cursors = nil
	}
}

func (sc *script) closeOwnCursors() {
	for len(sc.txn.cursors) > 0 {
		name := sc.txn.cursors[0]
		sc.txn.cursors = sc.txn.cursors[1:]
		sc.add("CLOSE " + quoteName(name))
	}
}

// discardLeftovers does what DISCARD ALL does beyond RESET ALL, as far as the guest has been allowed to make it necessary.
func (sc *script) discardLeftovers() {
	if sc.session.hasMovedPath() {
		sc.add("RESET SESSION AUTHORIZATION")
		sc.add("RESET ROLE")
	}
	if sc.session.hasHeld {
		sc.add("CLOSE ALL")
	}
	if sc.session.hasLocked {
		sc.add("SELECT pg_catalog.pg_advisory_unlock_all()")
	}
	if sc.session.listens {
		sc.txn.hasEffects = true // UNLISTEN takes effect at commit
		sc.add("UNLISTEN *")
	}
}
