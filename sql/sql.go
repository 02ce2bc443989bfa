// Package sql has what the dialects of SQL share: how a statement's use of a table becomes an action.
// Each dialect is a package below it.
package sql

import (
	"cmp"
	"strings"
	"unicode"

	"verbot/protocols"
)

// A Use is one thing that a statement does.
type Use struct {
	Verb   string
	Effect protocols.Effect
	// Name is a table or another object. It is empty if the use is of the database or the session,
	// and Schema is empty if the statement leaves that to the server.
	Schema, Name string
	// Unusual says that the effect is not the verb's own, and Note says why.
	Unusual bool
	Note    string
	Extent  Extent
	// TakesTables says that a use of the database removes tables or columns that it does not name.
	TakesTables bool
}

// An Extent is how far a use goes beyond what it names.
type Extent uint8

// The extents.
const (
	Named     Extent = iota
	Session          // it touches no table, so it goes with reading any
	Handshake        // any work needs it
	Database         // it may touch any table
	Server           // it may touch any database
)

// A Scope is where a session's names are looked up.
type Scope struct {
	Protocol, Database string
	// Path has the schemas in which a name without one may be. It is nil if they are not known.
	Path []string
	// Recoded says that the server may read a name beyond ASCII as another.
	Recoded bool
}

// escape keeps a name from being read as two, or as a glob.
var escape = strings.NewReplacer("%", "%25", "/", "%2F", "*", "%2A", ".", "%2E").Replace

// Actions returns the action of a use, or one for each schema in which its table may be.
func (s Scope) Actions(u Use) (actions []protocols.Action) {
	if s.Recoded && u.Extent == Named && strings.ContainsFunc(u.Schema+u.Name, func(r rune) bool { return r > unicode.MaxASCII }) {
		u.Extent = Database
	}
	if u.Name == "" || u.Schema != "" || s.Path == nil {
		return []protocols.Action{s.action(u)}
	}
	for _, u.Schema = range s.Path {
		actions = append(actions, s.action(u))
	}
	return actions
}

// resource returns the database's resource.
func (s Scope) resource() string { return strings.ReplaceAll(escape(s.Database), "%2E", ".") }

// shortNames returns what a rule that restricts a table may call it, besides its resource.
func shortNames(schema, table string) []string {
	if schema == "" {
		return []string{escape(table), "public." + escape(table)}
	}
	return []string{escape(table), escape(schema), escape(schema) + "." + escape(table)}
}

// Names returns a table's resource, and the shorter names by which a rule may restrict it.
func (s Scope) Names(schema, table string) []string {
	return append(shortNames(schema, table), s.resource()+"/"+escape(schema)+"."+escape(table))
}

// EveryTable returns globs that match all the names of every table.
func (s Scope) EveryTable() []string { return []string{s.resource() + "/*", "*"} }

func (s Scope) action(u Use) protocols.Action {
	database := s.resource()
	a := protocols.Action{
		Protocol: s.Protocol, Verb: u.Verb, Resource: database, Effect: u.Effect, Note: u.Note,
		VerbHints: protocols.VerbHints{UnusualEffect: u.Unusual, InStream: true},
	}
	if u.Name != "" {
		a.Resource += "/" + escape(cmp.Or(u.Schema, "?")) + "." + escape(u.Name)
		a.Parent, a.Aliases = database, shortNames(u.Schema, u.Name)
	}
	switch {
	case u.Extent == Server:
		a.MayTouchAny = true
		a.Note = cmp.Or(a.Note, "it reaches beyond this database, so it passes no rule that has a pattern")
	case u.Extent == Handshake:
		a.Discovery = true
	case u.Extent == Database:
		a.Within, a.MayTouch = database+"/*", []string{database + "/*"}
		if u.TakesTables { // so that permission to drop a function, which is an action on the database, does not cover it
			a.Resource, a.Parent = database+"/*", database
		}
	case u.Extent == Session:
		a.Within, a.MayTouch, a.Family = database+"/*", []string{database + "/*"}, "select"
		a.Prepares = []protocols.Action{a}
	case u.Name == "":
		a.Within = database + "/*"
	case u.Schema == "":
		a.Within = database + "/*." + escape(u.Name)
		a.MayTouch = []string{a.Within}
		if a.Effect == protocols.Read {
			a.Note = "the search path has just changed, so a rule about one schema needs the name written with that schema"
		}
	}
	return a
}

// Any returns an action that gets the mildest verdict that any of the uses could get, on any table.
func (s Scope) Any(as Use, uses []Use) protocols.Action {
	a := s.action(as)
	for _, u := range uses {
		u.Extent = Database
		a.Prepares = append(a.Prepares, s.action(u))
	}
	return a
}
