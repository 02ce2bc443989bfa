// Package statement says what PostgreSQL's statements do. It alone knows the parser.
package statement

import (
	"strings"
	"unicode/utf8"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql"
)

// A Statement is what one statement does.
type Statement struct {
	// Text has no literal and no comment.
	Text string
	Uses []sql.Use
	// Calls are those of functions that are not built in, which only a read-only connection keeps from writing.
	Calls []sql.Use
	// Doubts are catalogs that hold passwords on some servers only.
	Doubts []Doubt

	// Prepares is the name that it is kept under, and Deallocates one that it gives up.
	Prepares, Deallocates string
	// Executes are the prepared statements that it runs, and Fetches is the portal.
	Executes []string
	Fetches  string

	CopiesIn bool
	// Renews says that it ends the transaction or resets the settings.
	Renews bool
	// Steers says that it is about the transaction. Begins and Ends say that it opens or closes a block.
	Steers, Begins, Ends bool
	// RunsAtCommit says that its query may be run when the transaction ends.
	RunsAtCommit bool
	// SetsPath says that it may change the schemas that are searched.
	SetsPath bool
	// SetsEncoding says that it may change what the bytes of a name mean.
	SetsEncoding bool
	// NeedsParams says that more can be told once its parameters are known.
	NeedsParams bool
}

// A Doubt is a use that counts unless the server answers a query with false.
type Doubt struct {
	Use   sql.Use
	Query string
	// Rare says that it does not count where no server can be asked. Changeable says that it counts on any
	// connection that can write, since a write could make the answer true.
	Rare, Changeable bool
}

// Read returns the statements of a message. Where the text cannot be read, there is one, of unknown effect.
// The parameters are nil unless they are known. What it returns is shared, and must not be changed.
func Read(text string, params []string) []Statement {
	if !utf8.ValidString(text) {
		text = widen(text)
	}
	if params == nil {
		return readings.read(text)
	}
	statements, _ := parse(text, params)
	return statements
}

// widen reads text as Latin-1. In every encoding that Ambiguous accepts, a byte beyond ASCII is a letter to the server.
func widen(text string) string {
	var b strings.Builder
	for i := range len(text) {
		b.WriteRune(rune(text[i]))
	}
	return b.String()
}

// Unknown returns a statement of which nothing can be told.
func Unknown(text, why string) Statement {
	return Statement{Text: text, Uses: []sql.Use{{Effect: protocols.Unknown, Extent: sql.Server, Note: why}}, Renews: true, Ends: true, SetsPath: true}
}

// Verbs returns the verbs of statements.
func Verbs() []string {
	return strings.Fields("select insert update delete create alter drop truncate copy call set show grant revoke comment lock " +
		"listen notify vacuum analyze reindex cluster refresh checkpoint load do explain begin commit rollback prepare execute fetch connect")
}
