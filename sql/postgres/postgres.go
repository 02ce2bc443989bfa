// Package postgres decodes PostgreSQL's wire protocol. Once the proxy has logged in, it relays the connection,
// has each statement judged on the way, and forwards results without decoding them.
//
// In this package, "the lock" is the read-only transaction in which the server runs what has been judged as a read.
package postgres

import (
	"encoding/binary"
	"slices"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// Name is the name that rules use.
const Name = "postgres"

// A Decoder is a protocols.StreamDecoder.
type Decoder struct{}

// Opening says that the client speaks first.
func (Decoder) Opening() protocols.Opening {
	return protocols.Opening{Recognise: recognise, ALPN: "postgresql"}
}

// recognise looks for a length, and then a version or request of the protocol.
func recognise(start []byte) protocols.Match {
	if len(start) < 8 && start[0] == 0 { // as the length of a short message starts
		return protocols.NeedMoreBytes
	}
	if len(start) < 8 || binary.BigEndian.Uint32(start) > maxStartup {
		return protocols.NoMatch
	}
	major := binary.BigEndian.Uint16(start[4:])
	if major != 3 && major != cancelRequest>>16 {
		return protocols.NoMatch
	}
	return protocols.Matched
}

// Explain returns the actions of a query on a new connection. allows reports whether the policy allows some actions.
func Explain(database, text string, allows func([]protocols.Action) bool) []protocols.Action {
	v := newSessionState(database)
	statements := statement.Read(text, nil)
	isAllowed := func(call sql.Use) bool { return allows(v.scope.Actions(call)) }
	unlocks := allows(Writes(database)) && v.needsWriting(statements, offlineCatalog{}, isAllowed)
	v.locked = !unlocks && !allows(AnyCall(database))
	actions, _ := v.plan(statements, offlineCatalog{})
	return actions
}

// Writes returns the actions that get the mildest verdict of any change to a database. If that is deny, the lock is never lifted.
func Writes(database string) []protocols.Action {
	return []protocols.Action{withWorseEffects(newSessionState(database).scope.Any(statement.ReadWriteUse(), changingUses))}
}

// AnyCall returns the actions of a call of a function that no rule names. If they are allowed, there is no lock.
func AnyCall(database string) []protocols.Action {
	const unnamed = "verbot_any"
	return newSessionState(database).scope.Actions(sql.Use{Verb: "call", Effect: protocols.Write, Schema: unnamed, Name: unnamed})
}

// NeedsWriting reports whether an action cannot be done under the lock.
func NeedsWriting(a protocols.Action) bool {
	return hasEffects(a) && !slices.Contains([]string{"select", "set", "listen", "notify", "fetch"}, a.Verb)
}

// changingUses are the uses that change the database. If the policy denies all of them, every transaction is read-only.
var changingUses = func() (uses []sql.Use) {
	readVerbs := append(statement.HandshakeVerbs(), "select", "show", "listen", "notify")
	for _, verb := range statement.Verbs() {
		if !slices.Contains(readVerbs, verb) {
			uses = append(uses, sql.Use{Verb: verb, Effect: protocols.Write})
		}
	}
	return append(uses, sql.Use{Verb: "delete", Effect: protocols.Destructive}, sql.Use{Verb: "do", Effect: protocols.Unknown})
}()

// withWorseEffects repeats each write in a.Prepares as destructive and as unknown, so that a rule such as alter(destructive)
// also counts as one that lets the connection write.
func withWorseEffects(a protocols.Action) protocols.Action {
	for _, option := range slices.Clone(a.Prepares) {
		if option.Effect != protocols.Write {
			continue
		}
		option.UnusualEffect, option.MustBeListed = true, true
		for _, option.Effect = range []protocols.Effect{protocols.Destructive, protocols.Unknown} {
			a.Prepares = append(a.Prepares, option)
		}
	}
	return a
}
