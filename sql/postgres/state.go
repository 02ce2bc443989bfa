package postgres

import (
	"strings"

	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// A sessionState is what is known of the server's session, once all that has been sent to it has run.
type sessionState struct {
	scope sql.Scope
	// prepared and portals have the statements that names stand for.
	prepared, portals map[string]*prepared
	sessionFlags
}

// A sessionFlags is what a statement's actions depend on, besides the prepared statements and portals.
type sessionFlags struct {
	mode writeMode
	// locked says that the next statement is kept from writing.
	locked bool
	// shared says that the backend serves other clients too, and that the guest may not change it freely.
	shared bool
	// hasTableRules says that the policy treats some tables differently from others.
	hasTableRules bool
	// called says that a function that is not built in has run since the server last reported its settings.
	called bool
	// pathStale says that such a function may have changed the search path since it was loaded.
	pathStale bool
	// These say what the guest has been allowed to leave on a shared backend. The pool is then taken to be in session mode,
	// where all such things on the backend are the guest's own.
	hasHeldCursor, hasAdvisoryLock, hasTempTable bool
}

// A prepared is the parsed text of a Query, a prepared statement or a portal.
type prepared struct {
	statements []statement.Statement
	// text is kept if it has to be parsed again with its parameters. shown is what the user sees when asked for approval.
	text, shown string
	// cacheable says that the statements are in the parser's cache, so that a later text may yield the same ones.
	cacheable bool
	// Behind a pooler, parse is the body of the Parse that makes it the unnamed statement, or source is its PREPARE.
	parse  []byte
	source string
}

func newSessionState(database string) *sessionState {
	scope := sql.Scope{Protocol: Name, Database: database, Path: []string{"public"}}
	return &sessionState{scope: scope, prepared: map[string]*prepared{}, portals: map[string]*prepared{}}
}

// truncateName truncates a name as the server does.
func truncateName(name string) string { return name[:min(len(name), maxIdentifier)] }

func (v *sessionState) lookUp(name string) *prepared {
	if p := v.prepared[truncateName(name)]; p != nil {
		return p
	}
	return unknownPrepared("no statement of that name has been prepared on this connection")
}

func unknownPrepared(why string) *prepared {
	return &prepared{statements: []statement.Statement{statement.Unknown("", why)}}
}

// whyAmbiguous returns why the server, with the settings that it has reported, may parse a text differently from verbot, or "".
func (v *sessionState) whyAmbiguous(text string, settings map[string]string) string {
	beyondASCII := func() bool { return strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 }) }
	switch {
	case settings["standard_conforming_strings"] == "off" && strings.Contains(text, `\`):
		return "it has a backslash, and standard_conforming_strings is off"
	case statement.IsAmbiguousEncoding(settings["client_encoding"]) && beyondASCII():
		return "it is not ASCII, and the client encoding is " + settings["client_encoding"]
	case v.called && (strings.Contains(text, `\'`) || strings.Contains(text, `\`) && beyondASCII()):
		return "it has a backslash, and a function earlier in the pipeline may have changed how that is read"
	}
	return ""
}
