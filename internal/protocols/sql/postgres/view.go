package postgres

import (
	"slices"
	"strings"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql"
	"verbot/internal/protocols/sql/postgres/internal/statement"
)

// A view is what is known of the server's session, once all that has been sent to it has run.
type view struct {
	scope sql.Scope
	// prepared and portals have the statements that names stand for.
	prepared, portals map[string]*prepared
	standing
	// writes gets the mildest verdict of any change to the database.
	writes []protocols.Action
}

// A standing is how the session's transaction stands.
type standing struct {
	// locked says that the next statement runs in a read-only transaction. shaky says that the next transaction
	// may not be one: the lock did not come with the login, or a function may have turned it off.
	// slipped says that such a transaction may have begun.
	locked, shaky, slipped bool
	// called says that a function that is not built in has run since the server last reported its settings.
	called bool
	// inBlock says that a transaction block is known to be open.
	inBlock bool
}

type prepared struct {
	statements []statement.Statement
	// text is kept while parameters could tell more, and shown where the user may be asked.
	text, shown string
	// recurs says that the same statements may be the reading of a later text.
	recurs bool
}

func newView(database string) *view {
	scope := sql.Scope{Protocol: Protocol, Database: database, Path: []string{"public"}}
	return &view{
		scope: scope, prepared: map[string]*prepared{}, portals: map[string]*prepared{},
		writes: []protocols.Action{withPairs(scope.Any(statement.Unlock(), changes))},
	}
}

// key cuts a name short as the server does.
func key(name string) string { return name[:min(len(name), 63)] }

// A plan is a message's statements that have been judged and not yet sent.
type plan struct {
	view  view // as it will be afterwards; its maps are still those of before
	texts []string
	// changes has, for each statement, what it does to the names.
	changes  [][]rename
	copiesIn bool
	// calls are those of functions that are not built in.
	calls []sql.Use
	// locked is as at its start. withoutLock and withLock are the actions that hang on it.
	locked                bool
	withoutLock, withLock []protocols.Action
	// steers and works say that some statement is about the transaction, and that some other is not.
	steers, works, runsAtCommit bool
	// varies says that it hangs on what a name stands for, or on an answer of the server.
	varies bool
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

// plan returns the actions of statements that run in turn. holds settles their doubts.
func (v *view) plan(statements []statement.Statement, holds func(statement.Doubt) bool) ([]protocols.Action, *plan) {
	p := &planner{plan: plan{view: *v, locked: v.locked}, holds: holds}
	var undo []rename
	for _, s := range statements {
		p.add(s, 0)
		var renames []rename
		if s.Prepares != "" {
			kept := s
			kept.Prepares = ""
			renames = append(renames, rename{v.prepared, key(s.Prepares), &prepared{statements: []statement.Statement{kept}}})
		}
		if s.Deallocates != "" {
			renames = append(renames, rename{v.prepared, key(s.Deallocates), nil})
		}
		for _, r := range renames {
			undo = append(undo, r.apply())
		}
		p.varies = p.varies || renames != nil
		p.texts, p.changes = append(p.texts, s.Text), append(p.changes, renames)
	}
	for _, r := range slices.Backward(undo) {
		r.apply()
	}
	if p.actions == nil {
		p.use(sql.Use{Verb: "select", Effect: protocols.Read, Extent: sql.Handshake}) // an empty message, as drivers ping with
	}
	return p.actions, &p.plan
}

type planner struct {
	plan
	holds   func(statement.Doubt) bool
	actions []protocols.Action
}

func (p *planner) use(uses ...sql.Use) {
	for _, u := range uses {
		p.actions = append(p.actions, p.view.scope.Actions(u)...)
	}
}

// maxIndirection is how many names may lead from a statement to what it runs.
const maxIndirection = 8

func (p *planner) add(s statement.Statement, depth int) {
	v := &p.view
	if s.SetsPath {
		v.scope.Path = nil
	}
	p.use(s.Uses...)
	for _, d := range s.Doubts {
		unguarded := d.Changeable && !v.locked
		if unguarded || p.holds(d) {
			p.use(d.Use)
			if !unguarded {
				continue
			}
		}
		if d.Changeable {
			for _, a := range v.scope.Actions(d.Use) {
				a.Assumed = true // under the lock, the server would be asked
				p.withoutLock = append(p.withoutLock, a)
			}
		}
	}
	for _, call := range s.Calls {
		p.withoutLock = append(p.withoutLock, v.scope.Actions(call)...)
	}
	if !v.locked {
		p.use(s.Calls...)
	}
	if s.Calls != nil {
		v.called, v.shaky = true, true
	}
	if v.slipped && slices.ContainsFunc(s.Uses, func(u sql.Use) bool { return u.Extent != sql.Handshake }) {
		u := statement.Unlock()
		u.Note = "the connection may no longer be read-only; send what follows the end of a transaction in a message of its own"
		p.use(u)
		p.withLock = append(p.withLock, v.scope.Actions(u)...)
	}
	if s.Renews && v.shaky && v.locked {
		v.slipped = true
	}
	v.scope.Recoded = v.scope.Recoded || s.SetsEncoding
	v.inBlock = s.Begins || v.inBlock && !s.Ends
	p.copiesIn, p.calls = p.copiesIn || s.CopiesIn, append(p.calls, s.Calls...)
	p.steers, p.works, p.runsAtCommit = p.steers || s.Steers, p.works || !s.Steers, p.runsAtCommit || s.RunsAtCommit

	p.varies = p.varies || s.Doubts != nil || s.Fetches != "" || s.Executes != nil
	var runs []*prepared
	if portal := v.portals[key(s.Fetches)]; s.Fetches != "" && portal != nil { // any other is a cursor, judged when it was declared
		runs = append(runs, portal)
	}
	for _, name := range s.Executes {
		runs = append(runs, v.lookUp(name))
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
