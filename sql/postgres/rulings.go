package postgres

import (
	"cmp"
	"slices"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

const (
	maxRuled        = 64 // plans that a session keeps
	maxRuledActions = 16 // of one
)

// A ruled is a plan, and the line's ruling on its actions. It never changes.
type ruled struct {
	*plan
	protocols.Ruling
	actions []protocols.Action
	before  view
}

// rule plans statements, or finds the plan that was made for the same reading when the session stood as it does now.
func (s *session) rule(what *prepared, server catalog) *ruled {
	var reading *statement.Statement
	if what.recurs && len(what.statements) == 1 {
		reading = &what.statements[0]
	}
	if r := s.ruled[reading]; r != nil && r.before.standsAs(s.view) {
		return r
	}
	actions, p := s.plan(what.statements, server)
	r := &ruled{p, s.proxy.Rule(p.run(actions)), actions, *s.view}
	if reading != nil && !p.varies && len(actions)+len(p.withoutLock) <= maxRuledActions {
		if len(s.ruled) == maxRuled {
			clear(s.ruled)
		}
		s.ruled[reading] = r
	}
	return r
}

// standsAs reports whether two views of a session differ in nothing but their names.
func (v *view) standsAs(other *view) bool {
	a, b := &v.scope, &other.scope
	return v.standing == other.standing && a.Recoded == b.Recoded && (a.Path == nil) == (b.Path == nil) && slices.Equal(a.Path, b.Path)
}

// on returns the ruling on actions that are no statement's.
func (s *session) on(actions []protocols.Action) protocols.Ruling {
	return s.proxy.Rule(protocols.Run{Actions: actions})
}

// hasEffects reports whether an action changes something, or may.
func hasEffects(a protocols.Action) bool {
	return a.Effect != protocols.Read && a.Effect != protocols.Secret
}

func (s *session) currentMode() writeMode {
	switch {
	case s.calling.Allows():
		return writesAllowed
	case s.writing.Denies():
		return writesDenied
	default:
		return writesLimited
	}
}

// mayWrite reports whether a message is to be judged as one that runs without the lock.
// A call needs that if the policy does not deny it, and the server says that the function may write.
func (s *session) mayWrite(what *prepared) bool {
	if s.mode != writesLimited {
		return s.mode == writesAllowed
	}
	return s.needsWriting(what.statements, s, func(call sql.Use) bool {
		return !s.on(s.scope.Actions(call)).Denies() && s.holds(isVolatile(call.Name))
	})
}

// decide gets the verdict on a script that is about to be sent. whole says that its statements have no parameters.
func (s *session) decide(what *prepared, r *ruled, sc *script, whole bool) error {
	if err := cmp.Or(sc.err, s.roomFor(r.newNames())); err != nil && !r.Denies() {
		return err
	}
	if err := r.Decide(what.shown, whole && len(what.shown) < maxShown); err != nil {
		return err
	}
	*s.view = r.view
	return nil
}
