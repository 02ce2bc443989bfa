package postgres

import (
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
func (s *session) rule(what *prepared, holds func(statement.Doubt) bool) *ruled {
	var reading *statement.Statement
	if what.recurs && len(what.statements) == 1 {
		reading = &what.statements[0]
	}
	if r := s.ruled[reading]; r != nil && r.before.standsAs(s.view) {
		return r
	}
	actions, p := s.plan(what.statements, holds)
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
