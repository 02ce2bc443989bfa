package postgres

import (
	"crypto/rand"
	"fmt"
	"slices"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql"
	"verbot/internal/protocols/sql/postgres/internal/statement"
)

// A leave is how a connection stands whose writes the user is asked about. It stays read-only for all that is not asked about,
// since a view can write too. But a transaction that has begun read-only cannot be made to write. So a block begins
// writable, and its reads run in a read-only savepoint, which is released before anything else.
type leave struct {
	// possible says that the policy asks about writes, and allows none.
	possible bool
	// begun says that the batch has started a transaction, or is in one. writable says that this may write.
	begun, writable bool
	// guarded says that it cannot for now: it is in the savepoint that guard names, or has been aborted.
	guarded bool
	guard   string
	// asked says that the message at hand has a write of its own.
	asked bool
}

// keepLeave takes up a batch, and reports whether it goes on with a block that was opened writable.
func (s *session) keepLeave(status byte, possible bool) (kept bool, err error) {
	l := &s.leave
	if status == aborted {
		l.guard, l.guarded = "", true // the guest's rollback ends the savepoint, which is the innermost
	}
	s.inBlock = status != idle
	if possible && l.writable && s.inBlock {
		s.locked, s.slipped = l.guarded, false
		return true, nil
	} else if l.guard != "" && s.inBlock {
		_, err = s.own("RELEASE " + l.guard)
	}
	*l = leave{possible: possible, begun: s.inBlock}
	return false, err
}

// suit makes the transaction read-only or not, as the statements of a message need it. Its error ends the connection.
func (s *session) suit(kind byte, what *prepared) error {
	l := &s.leave
	if !l.possible || what == nil || kind == askParse && !l.begun {
		return nil
	}
	locked := *s.view
	locked.locked, locked.slipped = true, false
	actions, p := locked.plan(what.statements, s.holds)
	l.asked = s.needsLeave(actions, p.calls)
	begun, reads := l.begun, !l.asked && !p.steers && !p.runsAtCommit
	l.begun = true
	var change func() error
	switch opens := p.view.inBlock && !p.works; {
	case !begun && (l.asked || opens):
		change = func() error {
			defer func() { s.wantsLock = true }()
			l.writable = true
			return s.setLock(false)
		}
	case !l.writable:
		// Whatever the user approves could make it writable.
		l.writable, s.locked = l.asked, s.locked && !l.asked
	case reads && s.inBlock && !l.guarded:
		change = func() error {
			l.guard, l.guarded, s.locked = "verbot_"+rand.Text(), true, true
			return s.aside("SAVEPOINT "+l.guard, "SET LOCAL transaction_read_only = on")
		}
	case !reads && l.guard != "":
		change = func() error {
			defer func() { l.guard, l.guarded, s.locked = "", false, false }()
			return s.aside("RELEASE " + l.guard)
		}
	case !reads:
		l.guarded, s.locked = false, false
	}
	if change == nil {
		return nil
	}
	if err := s.settle(); err != nil || s.skipping() {
		return err
	}
	return change()
}

// needsLeave reports whether the user will be asked about a write. A function counts if the server says that it may write.
func (s *session) needsLeave(actions []protocols.Action, calls []sql.Use) bool {
	writes := slices.DeleteFunc(slices.Clone(actions), func(a protocols.Action) bool {
		return a.Effect == protocols.Read || a.Effect == protocols.Secret
	})
	for _, call := range calls {
		query := fmt.Sprintf("SELECT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE provolatile = 'v' AND "+
			"pg_catalog.textsend(proname::pg_catalog.text) = pg_catalog.decode('%x', 'hex'))", call.Name)
		if asks := s.scope.Actions(call); !s.on(asks).Denies() && s.holds(statement.Doubt{Query: query}) {
			writes = append(writes, asks...)
		}
	}
	return len(writes) > 0 && !s.on(writes).Allows()
}

// unguarded returns the action that has the user asked about reads that cannot be kept from writing.
func (s *session) unguarded(p *plan) []protocols.Action {
	if l := s.leave; !l.possible || s.locked || l.asked || p.steers && !p.works {
		return nil
	}
	u := statement.Unlock()
	u.Note = "this read would run where it could write, as a view can; in a message of its own it needs no approval"
	return s.scope.Actions(u)
}
