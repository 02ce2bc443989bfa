// Package postgres guards PostgreSQL on its own wire protocol. It relays a connection that has been logged in for it,
// reads each statement on the way, and passes results on undecoded.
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
	if major := binary.BigEndian.Uint16(start[4:]); major != 3 && major != cancelRequest>>16 {
		return protocols.NoMatch
	}
	return protocols.Matched
}

// Explain returns the actions of a message on a new connection, by a policy that allows what allows does.
func Explain(database, text string, allows func([]protocols.Action) bool) []protocols.Action {
	v := newView(database)
	statements := statement.Read(text, nil)
	isAllowed := func(call sql.Use) bool { return allows(v.scope.Actions(call)) }
	unlocks := allows(Writes(database)) && v.needsWriting(statements, noServer{}, isAllowed)
	v.locked = !unlocks && !allows(AnyCall(database))
	actions, _ := v.plan(statements, noServer{})
	return actions
}

// Writes returns the actions that get the mildest verdict of any change to a database. If that is deny, the lock is never lifted.
func Writes(database string) []protocols.Action {
	return []protocols.Action{withPairs(newView(database).scope.Any(statement.Unlock(), changes))}
}

// AnyCall returns the actions of a call of a function that no rule names. If they are allowed, there is no lock.
func AnyCall(database string) []protocols.Action {
	const unnamed = "verbot_any"
	return newView(database).scope.Actions(sql.Use{Verb: "call", Effect: protocols.Write, Schema: unnamed, Name: unnamed})
}

// NeedsWriting reports whether an action cannot be done under the lock.
func NeedsWriting(a protocols.Action) bool {
	return hasEffects(a) && !slices.Contains([]string{"select", "set", "listen", "notify", "fetch"}, a.Verb)
}

// changes are the uses of which a policy must allow none for the connection to be made read-only.
var changes = func() (uses []sql.Use) {
	for _, verb := range statement.Verbs() {
		if !slices.Contains([]string{
			"select", "set", "show", "listen", "notify", "explain", "begin", "commit", "rollback", "prepare", "execute", "fetch", "connect",
		}, verb) {
			uses = append(uses, sql.Use{Verb: verb, Effect: protocols.Write})
		}
	}
	return append(uses, sql.Use{Verb: "delete", Effect: protocols.Destructive}, sql.Use{Verb: "do", Effect: protocols.Unknown})
}()

// withPairs adds each write among an action's options again with the worse effects, as only a rule that names the verb with
// that effect allows it. Under alter(destructive), the connection has to be able to write.
func withPairs(a protocols.Action) protocols.Action {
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
