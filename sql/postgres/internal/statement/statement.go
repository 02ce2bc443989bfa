// Package statement says what PostgreSQL's statements do. It alone knows the parser.
package statement

import (
	"slices"
	"strings"
	"unicode/utf8"

	"verbot/protocols"
	"verbot/sql"
)

// A Statement is what one statement does.
type Statement struct {
	// Text has no literal and no comment.
	Text string
	// End is the offset at which it ends in its message. It is 0 for the last one, which has the rest.
	End  int
	Uses []sql.Use
	// Calls are those of functions that are not built in, which only a read-only connection keeps from writing.
	Calls []sql.Use
	// ConditionalUses are reads of catalogs that hold passwords on some servers only.
	ConditionalUses []ConditionalUse

	// Prepares and Deallocates are the names in PREPARE and DEALLOCATE.
	Prepares, Deallocates string
	// DeallocatesAll says that it removes every prepared statement.
	DeallocatesAll bool
	// Executes are the prepared statements that it runs, and Explains is one that it only plans.
	Executes []string
	Explains string
	// IsExplain says that it is an EXPLAIN, with or without ANALYZE.
	IsExplain bool
	// Declares is the cursor that it opens, and Fetches is the cursor or portal that it reads.
	Declares, Fetches string
	// Closes is the cursor that it closes, and ClosesAll says that it closes every one.
	Closes    string
	ClosesAll bool
	// Locks says that it takes an advisory lock for the session, and Unlocks is the function by which it releases one.
	Locks   bool
	Unlocks string
	// Seeds says that it seeds random(), which no rollback undoes.
	Seeds bool
	// CreatesTemp says that it creates a temporary table, view or sequence, and DiscardsTemp that it is DISCARD TEMP.
	CreatesTemp, DiscardsTemp bool

	// Control is what it does to the transaction. Chains says that it starts the next one at once.
	Control Control
	Chains  bool
	// Savepoint is the one that it makes, releases or rolls back to. Releases says that it is RELEASE.
	Savepoint string
	Releases  bool
	// ReadOnly says that it makes the transaction read-only.
	ReadOnly bool
	// Standalone says that it may refuse to run inside a transaction block, or may commit by itself.
	Standalone bool
	// Unparsed says that it could not be read, so that it may be several statements.
	Unparsed bool

	CopiesIn bool
	// Listens says that it is a LISTEN.
	Listens bool
	// RunsAtCommit says that its query may be run when the transaction ends.
	RunsAtCommit bool
	// Sets are the settings that it changes beyond the transaction. ResetsAll says that it resets every one.
	Sets      []Setting
	ResetsAll bool
	// SetsLocally has the names of the settings that it changes for the transaction only.
	SetsLocally []string
	// SetsPath says that it may change the schemas that are searched.
	SetsPath bool
	// SetsEncoding says that it may change what the bytes of a name mean.
	SetsEncoding bool
	// NeedsParams says that it can be classified better once its parameters are known.
	NeedsParams bool
}

// A Control is what a statement does to the transaction.
type Control uint8

// The controls.
const (
	NoControl Control = iota
	Begin
	Commit
	Rollback
	PrepareTransaction
	RollbackToSavepoint
	Adjust // SAVEPOINT, RELEASE and SET TRANSACTION
)

// EndsTransaction reports whether the transaction is over afterwards.
func (c Control) EndsTransaction() bool {
	return c == Commit || c == Rollback || c == PrepareTransaction
}

// A Setting is a name in lower case, and the value that a statement gives it: "?" if that is not known, and "" for its default.
type Setting struct{ Name, Value string }

// A ConditionalUse is a use that counts unless Query returns false on the server.
type ConditionalUse struct {
	Use   sql.Use
	Query string
	// Unlikely says that it does not count where no server can be queried.
	Unlikely bool
	// AppliesIfWritable says that it counts on any connection that can write, since a write could make Query true.
	AppliesIfWritable bool
}

// Read returns the statements of a message. Where the text cannot be read, there is one, of unknown effect.
// The parameters are nil unless they are known. What it returns is shared, and must not be changed.
func Read(text string, params []string) []Statement {
	if !utf8.ValidString(text) {
		return readLatin1(text, params)
	}
	if params == nil {
		return parseCache.read(text)
	}
	statements, _ := parse(text, params)
	return statements
}

// readLatin1 reads a text that is not UTF-8. The statements' ends are offsets in that text.
func readLatin1(text string, params []string) []Statement {
	wide := decodeLatin1(text)
	statements := slices.Clone(Read(wide, params))
	from, end := 0, 0
	for i := range len(statements) - 1 {
		end += utf8.RuneCountInString(wide[from:statements[i].End])
		from, statements[i].End = statements[i].End, end
	}
	return statements
}

// decodeLatin1 reads text as Latin-1. In every encoding that is not ambiguous, a byte beyond ASCII is a letter to the server.
func decodeLatin1(text string) string {
	var b strings.Builder
	for i := range len(text) {
		b.WriteRune(rune(text[i]))
	}
	return b.String()
}

// Unknown returns a statement whose effect is not known.
func Unknown(text, why string) Statement {
	uses := []sql.Use{{Effect: protocols.Unknown, Extent: sql.Server, Note: why}}
	return Statement{Text: text, Uses: uses, Unparsed: true, Standalone: true, SetsPath: true}
}

// Verbs returns the verbs of statements.
func Verbs() []string {
	verbs := strings.Fields("select insert update delete create alter drop truncate copy call show grant revoke comment lock " +
		"listen notify vacuum analyze reindex cluster refresh checkpoint load do")
	return append(verbs, HandshakeVerbs()...)
}

// HandshakeVerbs returns the verbs that only go with other work, which is judged by itself.
// Of the statements with the verb set, that is true of DISCARD and SET CONSTRAINTS.
func HandshakeVerbs() []string {
	return strings.Fields("begin commit rollback prepare execute explain fetch set connect")
}
