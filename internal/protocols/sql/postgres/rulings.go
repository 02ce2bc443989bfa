package postgres

import (
	"cmp"
	"slices"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql/postgres/internal/statement"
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
	r := &ruled{p, s.line.Rule(p.run(actions)), actions, *s.view}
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
	return s.line.Rule(protocols.Run{Actions: actions})
}

// hasEffects reports whether an action changes something, or may.
func hasEffects(a protocols.Action) bool {
	return a.Effect != protocols.Read && a.Effect != protocols.Secret
}

// mayWrite reports whether a message is to run without the lock: the policy allows writes, or the user will be asked about
// one in it. A function counts as one if the server says that it may write.
func (s *session) mayWrite(what *prepared) bool {
	if s.mode != writesAsked {
		return s.mode == writesAllowed
	}
	locked := *s.view
	locked.locked = true
	actions, p := locked.plan(what.statements, s)
	writes := slices.DeleteFunc(actions, func(a protocols.Action) bool { return !hasEffects(a) })
	for _, call := range p.calls {
		if asks := s.scope.Actions(call); !s.on(asks).Denies() && s.holds(isVolatile(call.Name)) {
			writes = append(writes, asks...)
		}
	}
	return len(writes) > 0 && !s.on(writes).Allows()
}

// decide gets the verdict on a script that is about to be sent. whole says that its statements have no parameters.
func (s *session) decide(what *prepared, r *ruled, sc *script, whole bool) error {
	ruling := r.Ruling
	if sc.unguarded {
		u := statement.Unlock()
		u.Note = "this read would run where it could write, as a view can; sent alone and outside a block, it needs no approval"
		unlock := s.scope.Actions(u)
		run := r.run(slices.Concat(r.actions, unlock))
		run.WithLock = slices.Concat(run.WithLock, unlock)
		ruling = s.line.Rule(run)
	}
	if err := cmp.Or(sc.err, s.roomFor(r.newNames())); err != nil && !ruling.Denies() {
		return err
	}
	if err := ruling.Decide(what.shown, whole && len(what.shown) < maxShown); err != nil {
		return err
	}
	*s.view = r.view
	return nil
}
