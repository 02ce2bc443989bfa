package postgres

import (
	"slices"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// A plan is a message's statements that have been judged and not yet sent.
type plan struct {
	state sessionState // as it will be afterwards; its maps are still those of before
	texts []string
	// statements has an entry for each statement of the message.
	statements []statementPlan
	copiesIn   bool
	// calls are those of functions that are not built in.
	calls []sql.Use
	// locked is as at its start. withoutLock and withLock are the actions that depend on it.
	locked                bool
	withoutLock, withLock []protocols.Action
	// uncacheable says that it depends on what a name stands for, or on the catalogs, so that it cannot be cached.
	uncacheable bool
}

// A statementPlan is what one statement does to the session, also through the prepared statements that it runs.
type statementPlan struct {
	nameChanges []nameChange
	// executes are the prepared statements that it names, and deallocated is the one that it deallocates.
	executes    []namedStatement
	deallocated *prepared
	sets        []statement.Setting
	setsLocally []string
	calls       bool
	// undeclared are the cursors that it uses on a shared backend and that the guest has not declared.
	undeclared []string
	// writes says that it has an action that cannot be done under the lock.
	writes bool
}

// newNames counts the names that the plan may add.
func (p *plan) newNames() (count int) {
	for _, s := range p.statements {
		for _, r := range s.nameChanges {
			if r.to != nil {
				count++
			}
		}
	}
	return count
}

// toRun returns the plan in the form that the proxy judges.
func (p *plan) toRun(actions []protocols.Action) protocols.Batch {
	return protocols.Batch{Statements: p.texts, Actions: actions, Locked: p.locked, WithoutLock: p.withoutLock, WithLock: p.withLock}
}

// A nameChange gives a name to a statement, or takes it away.
type nameChange struct {
	names map[string]*prepared
	name  string
	to    *prepared
}

// apply makes the change, and returns the one that undoes it.
func (r nameChange) apply() nameChange {
	undo := nameChange{r.names, r.name, r.names[r.name]}
	if r.to == nil {
		delete(r.names, r.name)
	} else {
		r.names[r.name] = r.to
	}
	return undo
}

// plan returns the actions of statements that run in turn.
func (v *sessionState) plan(statements []statement.Statement, server catalog) ([]protocols.Action, *plan) {
	p := &planner{plan: plan{state: *v, locked: v.locked, uncacheable: v.hasTableRules}, server: server}
	var undo []nameChange
	for _, s := range statements {
		p.current = statementPlan{nameChanges: v.nameChangesOf(s)}
		if s.Deallocates != "" {
			p.current.deallocated = v.prepared[truncateName(s.Deallocates)]
		}
		// A pooled backend has to be given the statement that has the name already, so that it refuses the new one.
		old := v.prepared[truncateName(s.Prepares)]
		if s.Prepares != "" && old != nil && old.source != "" {
			p.current.executes = []namedStatement{{truncateName(s.Prepares), old}}
		}
		p.first = len(p.actions)
		p.add(s, 0)
		p.current.writes = p.currentWrites()
		for _, r := range p.current.nameChanges {
			undo = append(undo, r.apply())
		}
		p.uncacheable = p.uncacheable || p.current.nameChanges != nil || s.DeallocatesAll
		p.texts = append(p.texts, s.Text)
		p.statements = append(p.statements, p.current)
	}
	for _, r := range slices.Backward(undo) {
		r.apply()
	}
	if p.actions == nil {
		p.use(sql.Use{Verb: "select", Effect: protocols.Read, Extent: sql.Handshake}) // an empty message, as drivers ping with
	}
	return p.actions, &p.plan
}

// needsWriting reports whether statements have an action that cannot be done under the lock, or a call for which callWrites is true.
func (v *sessionState) needsWriting(statements []statement.Statement, server catalog, callWrites func(call sql.Use) bool) bool {
	locked := *v
	locked.locked = true
	actions, p := locked.plan(statements, server)
	return slices.ContainsFunc(actions, NeedsWriting) || slices.ContainsFunc(p.calls, callWrites)
}

// nameChangesOf returns what a statement does to the names.
func (v *sessionState) nameChangesOf(s statement.Statement) (renames []nameChange) {
	switch {
	case s.Prepares != "":
		kept := s
		kept.Prepares = ""
		return []nameChange{{v.prepared, truncateName(s.Prepares), &prepared{statements: []statement.Statement{kept}}}}
	case s.Deallocates != "":
		return []nameChange{{v.prepared, truncateName(s.Deallocates), nil}}
	case s.Declares != "" && v.shared:
		return []nameChange{{v.portals, truncateName(s.Declares), &prepared{}}}
	case s.Declares != "": // a portal that had the name is gone, and the cursor must not run with its verdict
		return []nameChange{{v.portals, truncateName(s.Declares), nil}}
	case s.DeallocatesAll:
		for name := range v.prepared {
			if name != "" {
				renames = append(renames, nameChange{v.prepared, name, nil})
			}
		}
	}
	return renames
}

type planner struct {
	plan
	server  catalog
	current statementPlan
	actions []protocols.Action
	// first is the index of the current statement's first action.
	first int
}

func (p *planner) currentWrites() bool {
	return slices.ContainsFunc(p.actions[p.first:], NeedsWriting)
}

func (p *planner) use(uses ...sql.Use) {
	for _, u := range uses {
		actions := p.state.scope.Actions(u)
		if p.state.hasTableRules {
			p.server.addReachedTables(u, p.state.scope, actions)
		}
		p.actions = append(p.actions, actions...)
	}
}

// maxIndirection is how many names may lead from a statement to what it runs.
const maxIndirection = 8

func (p *planner) add(s statement.Statement, depth int) {
	v := &p.state
	changesNames := s.Prepares != "" || s.Deallocates != "" || s.DeallocatesAll || s.Declares != ""
	if depth > 0 && (s.Control != statement.NoControl || changesNames) {
		s = statement.Unknown("", "by another name, it would change the transaction, the prepared statements or the cursors unseen")
	}
	undoesPath := s.Control.EndsTransaction() || s.Control == statement.RollbackToSavepoint
	if s.SetsPath || undoesPath && v.pathStale && v.hasTableRules {
		v.scope.Path = nil
	}
	p.use(s.Uses...)
	if s.Prepares != "" {
		p.use(sql.Use{Verb: "prepare", Effect: protocols.Read, Extent: sql.Handshake})
	}
	if s.IsExplain {
		p.use(sql.Use{Verb: "explain", Effect: protocols.Read, Extent: sql.Handshake})
	}
	p.addConditionalUses(s.ConditionalUses)
	p.addCalls(s.Calls)
	if v.mode == writesLimited && !v.locked && p.currentWrites() {
		p.addCallsOfViews(s.Uses)
	}
	if v.shared {
		p.addSharedBackendUses(s, depth)
	}
	v.scope.Recoded = v.scope.Recoded || s.SetsEncoding
	p.copiesIn = p.copiesIn || s.CopiesIn
	p.current.sets = append(p.current.sets, s.Sets...)
	p.current.setsLocally = append(p.current.setsLocally, s.SetsLocally...)

	p.uncacheable = p.uncacheable || s.Fetches != "" || s.Closes != "" || s.Executes != nil || s.Explains != ""
	var runs []*prepared
	portal := v.portals[truncateName(s.Fetches)]
	if s.Fetches != "" && portal != nil { // any other is a cursor, judged when it was declared
		runs = append(runs, portal)
	}
	if s.Explains != "" {
		p.current.executes = append(p.current.executes, namedStatement{truncateName(s.Explains), v.lookUp(s.Explains)})
	}
	for _, name := range s.Executes {
		runs = append(runs, v.lookUp(name))
		p.current.executes = append(p.current.executes, namedStatement{truncateName(name), runs[len(runs)-1]})
	}
	for _, r := range runs {
		if depth == maxIndirection {
			r = unknownPrepared("it runs itself")
		}
		for _, inner := range r.statements {
			p.add(inner, depth+1)
		}
	}
}

func (p *planner) addConditionalUses(uses []statement.ConditionalUse) {
	for _, d := range uses {
		p.uncacheable = true
		unguarded := d.AppliesIfWritable && !p.state.locked
		if unguarded || p.server.applies(d) {
			p.use(d.Use)
			if !unguarded {
				continue
			}
		}
		if d.AppliesIfWritable {
			for _, a := range p.state.scope.Actions(d.Use) {
				a.Assumed = true // under the lock, the server would be asked
				p.withoutLock = append(p.withoutLock, a)
			}
		}
	}
}

// addCalls accounts for functions that are not built in.
func (p *planner) addCalls(calls []sql.Use) {
	if calls == nil {
		return
	}
	v := &p.state
	for _, call := range calls {
		p.withoutLock = append(p.withoutLock, v.scope.Actions(call)...)
		if v.hasTableRules {
			p.actions = append(p.actions, p.server.readBy(call, v.scope)...)
		}
		if !v.locked {
			p.use(call)
			continue
		}
		p.uncacheable = true
		if d := bypassesLock(call); p.server.applies(d) {
			p.use(d.Use)
			p.withLock = append(p.withLock, v.scope.Actions(d.Use)...)
		}
	}
	p.calls = append(p.calls, calls...)
	p.current.calls = true
	v.called, v.pathStale = true, true
	if v.hasTableRules {
		v.scope.Path = nil
	}
}

// addCallsOfViews accounts for the functions that a write calls by reading a view, which no lock stops.
func (p *planner) addCallsOfViews(uses []sql.Use) {
	for _, u := range uses {
		if u.Verb == "select" && u.Extent == sql.Named && u.Name != "" && u.Schema != "pg_catalog" {
			p.uncacheable = true
			p.use(p.server.calledBy(u, p.state.scope)...)
		}
	}
}
