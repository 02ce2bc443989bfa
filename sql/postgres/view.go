package postgres

import (
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// A view is what is known of the server's session, once all that has been sent to it has run.
type view struct {
	scope sql.Scope
	// prepared and portals have the statements that names stand for.
	prepared, portals map[string]*prepared
	standing
}

// A standing is what a statement's actions depend on, besides the names.
type standing struct {
	mode writeMode
	// locked says that the next statement is kept from writing.
	locked bool
	// shared says that the backend serves other clients too, and that the guest may not change it freely.
	shared bool
	// tableRules says that the policy treats some tables differently from others.
	tableRules bool
	// called says that a function that is not built in has run since the server last reported its settings.
	called bool
	// pathStale says that such a function may have changed the search path since it was learnt.
	pathStale bool
	// hasHeld, hasLocked and hasTemp say that the guest has been allowed a held cursor, an advisory lock or a temporary table on a
	// shared backend. The pool is then taken to be in session mode, where those that the backend has are the guest's own.
	hasHeld, hasLocked, hasTemp bool
}

type prepared struct {
	statements []statement.Statement
	// text is kept while parameters could tell more, and shown where the user may be asked.
	text, shown string
	// recurs says that the same statements may be the reading of a later text.
	recurs bool
	// Behind a pooler, parse is the body of the Parse that makes it the unnamed statement, or source is its PREPARE.
	parse  []byte
	source string
}

func newView(database string) *view {
	scope := sql.Scope{Protocol: Name, Database: database, Path: []string{"public"}}
	return &view{scope: scope, prepared: map[string]*prepared{}, portals: map[string]*prepared{}}
}

// key cuts a name short as the server does.
func key(name string) string { return name[:min(len(name), 63)] }

// A plan is a message's statements that have been judged and not yet sent.
type plan struct {
	view  view // as it will be afterwards; its maps are still those of before
	texts []string
	// statements has an entry for each statement of the message.
	statements []planned
	copiesIn   bool
	// calls are those of functions that are not built in.
	calls []sql.Use
	// locked is as at its start. withoutLock and withLock are the actions that hang on it.
	locked                bool
	withoutLock, withLock []protocols.Action
	// varies says that it hangs on what a name stands for, or on an answer of the server.
	varies bool
}

// A planned is what one statement does to the session, also through the prepared statements that it runs.
type planned struct {
	renames []rename
	// executes are the prepared statements that it names, and deallocated is the one that it gives up.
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

// newNames counts the names that the plan may give out.
func (p *plan) newNames() (count int) {
	for _, s := range p.statements {
		for _, r := range s.renames {
			if r.to != nil {
				count++
			}
		}
	}
	return count
}

// run returns what the line is told of the plan.
func (p *plan) run(actions []protocols.Action) protocols.Run {
	return protocols.Run{Statements: p.texts, Actions: actions, Locked: p.locked, WithoutLock: p.withoutLock, WithLock: p.withLock}
}

// A rename gives a name to a statement, or takes it away.
type rename struct {
	names map[string]*prepared
	name  string
	to    *prepared
}

// apply returns its opposite.
func (r rename) apply() rename {
	undo := rename{r.names, r.name, r.names[r.name]}
	if r.to == nil {
		delete(r.names, r.name)
	} else {
		r.names[r.name] = r.to
	}
	return undo
}

// plan returns the actions of statements that run in turn.
func (v *view) plan(statements []statement.Statement, server catalog) ([]protocols.Action, *plan) {
	p := &planner{plan: plan{view: *v, locked: v.locked, varies: v.tableRules}, server: server}
	var undo []rename
	for _, s := range statements {
		p.current = planned{renames: v.renamesOf(s)}
		if s.Deallocates != "" {
			p.current.deallocated = v.prepared[key(s.Deallocates)]
		}
		// A pooled backend has to be given the statement that has the name already, so that it refuses the new one.
		if old := v.prepared[key(s.Prepares)]; s.Prepares != "" && old != nil && old.source != "" {
			p.current.executes = []namedStatement{{key(s.Prepares), old}}
		}
		p.first = len(p.actions)
		p.add(s, 0)
		p.current.writes = p.currentWrites()
		for _, r := range p.current.renames {
			undo = append(undo, r.apply())
		}
		p.varies = p.varies || p.current.renames != nil || s.DeallocatesAll
		p.texts, p.statements = append(p.texts, s.Text), append(p.statements, p.current)
	}
	for _, r := range slices.Backward(undo) {
		r.apply()
	}
	if p.actions == nil {
		p.use(sql.Use{Verb: "select", Effect: protocols.Read, Extent: sql.Handshake}) // an empty message, as drivers ping with
	}
	return p.actions, &p.plan
}

// needsWriting reports whether statements have an action that cannot be done under the lock, or a call that is to write.
func (v *view) needsWriting(statements []statement.Statement, server catalog, isToWrite func(call sql.Use) bool) bool {
	locked := *v
	locked.locked = true
	actions, p := locked.plan(statements, server)
	return slices.ContainsFunc(actions, NeedsWriting) || slices.ContainsFunc(p.calls, isToWrite)
}

// renamesOf returns what a statement does to the names.
func (v *view) renamesOf(s statement.Statement) (renames []rename) {
	switch {
	case s.Prepares != "":
		kept := s
		kept.Prepares = ""
		return []rename{{v.prepared, key(s.Prepares), &prepared{statements: []statement.Statement{kept}}}}
	case s.Deallocates != "":
		return []rename{{v.prepared, key(s.Deallocates), nil}}
	case s.Declares != "" && v.shared:
		return []rename{{v.portals, key(s.Declares), &prepared{}}}
	case s.Declares != "": // a portal that had the name is gone, and the cursor must not run with its verdict
		return []rename{{v.portals, key(s.Declares), nil}}
	case s.DeallocatesAll:
		for name := range v.prepared {
			if name != "" {
				renames = append(renames, rename{v.prepared, name, nil})
			}
		}
	}
	return renames
}

type planner struct {
	plan
	server  catalog
	current planned
	actions []protocols.Action
	// first is the index of the current statement's first action.
	first int
}

func (p *planner) currentWrites() bool {
	return slices.ContainsFunc(p.actions[p.first:], NeedsWriting)
}

func (p *planner) use(uses ...sql.Use) {
	for _, u := range uses {
		actions := p.view.scope.Actions(u)
		if p.view.tableRules {
			p.server.reveal(u, p.view.scope, actions)
		}
		p.actions = append(p.actions, actions...)
	}
}

// maxIndirection is how many names may lead from a statement to what it runs.
const maxIndirection = 8

func (p *planner) add(s statement.Statement, depth int) {
	v := &p.view
	changesNames := s.Prepares != "" || s.Deallocates != "" || s.DeallocatesAll || s.Declares != ""
	if depth > 0 && (s.Control != statement.NoControl || changesNames) {
		s = statement.Unknown("", "by another name, it would change the transaction, the prepared statements or the cursors unseen")
	}
	undoesPath := s.Control.EndsTransaction() || s.Control == statement.RollbackToSavepoint
	if s.SetsPath || undoesPath && v.pathStale && v.tableRules {
		v.scope.Path = nil
	}
	p.use(s.Uses...)
	p.addDoubts(s.Doubts)
	p.addCalls(s.Calls)
	if v.mode == writesLimited && !v.locked && p.currentWrites() {
		p.addCallsOfViews(s.Uses)
	}
	if v.shared {
		p.addLeftovers(s, depth)
	}
	v.scope.Recoded = v.scope.Recoded || s.SetsEncoding
	p.copiesIn = p.copiesIn || s.CopiesIn
	p.current.sets = append(p.current.sets, s.Sets...)
	p.current.setsLocally = append(p.current.setsLocally, s.SetsLocally...)

	p.varies = p.varies || s.Fetches != "" || s.Closes != "" || s.Executes != nil || s.Explains != ""
	var runs []*prepared
	if portal := v.portals[key(s.Fetches)]; s.Fetches != "" && portal != nil { // any other is a cursor, judged when it was declared
		runs = append(runs, portal)
	}
	if s.Explains != "" {
		p.current.executes = append(p.current.executes, namedStatement{key(s.Explains), v.lookUp(s.Explains)})
	}
	for _, name := range s.Executes {
		runs = append(runs, v.lookUp(name))
		p.current.executes = append(p.current.executes, namedStatement{key(name), runs[len(runs)-1]})
	}
	for _, r := range runs {
		if depth == maxIndirection {
			r = opaque("it runs itself")
		}
		for _, inner := range r.statements {
			p.add(inner, depth+1)
		}
	}
}

func (p *planner) addDoubts(doubts []statement.Doubt) {
	for _, d := range doubts {
		p.varies = true
		unguarded := d.Changeable && !p.view.locked
		if unguarded || p.server.holds(d) {
			p.use(d.Use)
			if !unguarded {
				continue
			}
		}
		if d.Changeable {
			for _, a := range p.view.scope.Actions(d.Use) {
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
	v := &p.view
	for _, call := range calls {
		p.withoutLock = append(p.withoutLock, v.scope.Actions(call)...)
		if v.tableRules {
			p.actions = append(p.actions, p.server.readBy(call, v.scope)...)
		}
		if !v.locked {
			p.use(call)
			continue
		}
		p.varies = true
		if d := escapesLock(call); p.server.holds(d) {
			p.use(d.Use)
			p.withLock = append(p.withLock, v.scope.Actions(d.Use)...)
		}
	}
	p.calls, p.current.calls = append(p.calls, calls...), true
	v.called, v.pathStale = true, true
	if v.tableRules {
		v.scope.Path = nil
	}
}

// addCallsOfViews accounts for the functions that a write calls by reading a view, which no lock stops.
func (p *planner) addCallsOfViews(uses []sql.Use) {
	for _, u := range uses {
		if u.Verb == "select" && u.Extent == sql.Named && u.Name != "" && u.Schema != "pg_catalog" {
			p.varies = true
			p.use(p.server.calledBy(u, p.view.scope)...)
		}
	}
}

func (v *view) lookUp(name string) *prepared {
	if p := v.prepared[key(name)]; p != nil {
		return p
	}
	return opaque("no statement of that name has been prepared on this connection")
}

func opaque(why string) *prepared {
	return &prepared{statements: []statement.Statement{statement.Unknown("", why)}}
}

// misread returns why the server, with the settings that it has reported, may read a text differently, or "".
func (v *view) misread(text string, settings map[string]string) string {
	beyondASCII := func() bool { return strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 }) }
	switch {
	case settings["standard_conforming_strings"] == "off" && strings.Contains(text, `\`):
		return "it has a backslash, and standard_conforming_strings is off"
	case statement.Ambiguous(settings["client_encoding"]) && beyondASCII():
		return "it is not ASCII, and the client encoding is " + settings["client_encoding"]
	case v.called && (strings.Contains(text, `\'`) || strings.Contains(text, `\`) && beyondASCII()):
		return "it has a backslash, and a function earlier in the pipeline may have changed how that is read"
	}
	return ""
}
