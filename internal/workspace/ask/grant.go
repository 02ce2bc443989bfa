package ask

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
	"verbot/proxy"
)

// A Scope is how far a grant reaches.
type Scope string

// The scopes.
const (
	Resource Scope = "resource" // those verbs on those resources
	Rule     Scope = "rule"     // those verbs, on all that the rule asks about at that host
)

// A Term is how long a yes lasts.
type Term string

// The terms.
const (
	Once        Term = "once"
	FiveMinutes Term = "5m"
	Hour        Term = "1h"
	Session     Term = "session"
)

var terms = map[Term]struct {
	length time.Duration
	words  string
}{
	Once: {0, "once"}, FiveMinutes: {5 * time.Minute, "for 5 minutes"}, Hour: {time.Hour, "for 1 hour"},
	Session: {0, "for the rest of the run"},
}

// A Grant is a yes that lasts.
type Grant struct {
	// ID is that of the question that it answered.
	ID        string `json:"id"`
	Workspace string `json:"workspace"`
	Covers    string `json:"covers"`
	// Until is zero for the rest of the run.
	Until time.Time `json:"until,omitzero"`

	keys map[key]bool
}

// A key stands for one thing that can be granted.
type key [sha256.Size]byte

func keyOf(parts ...string) key { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// verbOf lets a write stand for its kin, as an upload does for its parts.
func verbOf(a protocols.Action) string {
	if a.Effect == protocols.Write {
		return cmp.Or(a.Family, a.Verb)
	}
	return a.Verb
}

// needKey holds the effect, so that no grant for a write covers a destructive action with the same verb.
func needKey(q *proxy.Question, n proxy.Need, scope Scope) key {
	reach := fmt.Sprintf("%q %v %q", n.Resource, n.MayTouchAny, n.MayTouch)
	if scope == Rule {
		reach = n.Rule.String()
	}
	return keyOf(string(scope), q.To.Canonical().String(), strings.Join(q.Credentials, " "), n.Protocol, verbOf(n.Action),
		n.Effect.String(), fmt.Sprint(n.UnusualEffect), reach)
}

func destroys(q *proxy.Question) bool {
	return slices.ContainsFunc(q.Actions, func(a protocols.Action) bool { return a.Effect == protocols.Destructive })
}

func credentialKeys(q *proxy.Question) (keys []key) {
	for _, name := range q.Guarded {
		keys = append(keys, keyOf("use", name))
		if destroys(q) {
			keys = append(keys, keyOf("destroy", name))
		}
	}
	return keys
}

// keysOf returns all that a grant of some scope would cover.
func keysOf(q *proxy.Question, scope Scope) []key {
	keys := credentialKeys(q)
	for _, n := range q.Needs {
		keys = append(keys, needKey(q, n, scope))
	}
	return keys
}

// coverage says in words what a grant would cover. It is empty if there can be none: what has no verb could be anything.
func coverage(q *proxy.Question, scope Scope, show func(string) string) string {
	var parts []string
	seen := map[key]bool{}
	needs := slices.SortedStableFunc(slices.Values(q.Needs), func(a, b proxy.Need) int { return severity[b.Effect] - severity[a.Effect] })
	for _, n := range needs {
		k := needKey(q, n, scope)
		switch {
		case n.Verb == "":
			return ""
		case seen[k]:
		case len(parts) == 3:
		case scope == Rule:
			parts = append(parts, fmt.Sprintf("every %s (%s) at %s that %s asks about",
				show(verbOf(n.Action)), n.Effect, q.To.Host, show(n.Rule.Source)))
		default:
			parts = append(parts, fmt.Sprintf("%s (%s) on %s", show(verbOf(n.Action)), n.Effect, show(n.Resource)))
		}
		seen[k] = true
	}
	if rest := len(seen) - len(parts); rest > 0 {
		parts = append(parts, fmt.Sprintf("%d more", rest))
	}
	for _, name := range q.Guarded {
		if destroys(q) {
			parts = append(parts, "any use of credential "+name+" that the rules allow")
		} else {
			parts = append(parts, "any use of credential "+name+" that the rules allow, unless it is destructive")
		}
	}
	return strings.Join(parts, ", and ")
}
