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

// A Lifetime is how long an approval lasts.
type Lifetime string

// The terms.
const (
	Once        Lifetime = "once"
	FiveMinutes Lifetime = "5m"
	Hour        Lifetime = "1h"
	Session     Lifetime = "session"
)

var terms = map[Lifetime]struct {
	length time.Duration
	words  string
}{
	Once: {0, "once"}, FiveMinutes: {5 * time.Minute, "for 5 minutes"}, Hour: {time.Hour, "for 1 hour"},
	Session: {0, "for the rest of the run"},
}

// A Grant is an approval that also covers later requests.
type Grant struct {
	// ID is that of the question that it answered.
	ID        string `json:"id"`
	Workspace string `json:"workspace"`
	Covers    string `json:"covers"`
	// Until is zero for the rest of the run.
	Until time.Time `json:"until,omitzero"`

	keys map[grantKey]bool
}

// A grantKey is a hash of one thing that can be granted.
type grantKey [sha256.Size]byte

func keyOf(parts ...string) grantKey { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// verbOf returns a write's verb family, so that a grant for an upload also covers its parts.
func verbOf(a protocols.Action) string {
	if a.Effect == protocols.Write {
		return cmp.Or(a.Family, a.Verb)
	}
	return a.Verb
}

// needKey holds the effect, so that no grant for a write covers a destructive action with the same verb.
func needKey(q *proxy.Question, n proxy.AskedAction, scope Scope) grantKey {
	extent := fmt.Sprintf("%q %v %q", n.Resource, n.MayTouchAny, n.MayTouch)
	if scope == Rule {
		extent = n.Rule.String()
	}
	return keyOf(string(scope), q.To.Canonical().String(), strings.Join(q.Credentials, " "), n.Protocol, verbOf(n.Action),
		n.Effect.String(), fmt.Sprint(n.UnusualEffect), extent)
}

func isDestructive(q *proxy.Question) bool {
	return slices.ContainsFunc(q.Actions, func(a protocols.Action) bool { return a.Effect == protocols.Destructive })
}

func credentialKeys(q *proxy.Question) (keys []grantKey) {
	for _, name := range q.CredentialsToApprove {
		keys = append(keys, keyOf("use", name))
		if isDestructive(q) {
			keys = append(keys, keyOf("destroy", name))
		}
	}
	return keys
}

// keysOf returns all that a grant of some scope would cover.
func keysOf(q *proxy.Question, scope Scope) []grantKey {
	keys := credentialKeys(q)
	for _, n := range q.Asked {
		keys = append(keys, needKey(q, n, scope))
	}
	return keys
}

// describeGrant says in words what a grant would cover. It is empty if none can be made, since an action without a verb could be
// anything.
func describeGrant(q *proxy.Question, scope Scope, sanitize func(string) string) string {
	var parts []string
	seen := map[grantKey]bool{}
	needs := slices.SortedStableFunc(slices.Values(q.Asked), func(a, b proxy.AskedAction) int {
		return severity[b.Effect] - severity[a.Effect]
	})
	for _, n := range needs {
		k := needKey(q, n, scope)
		switch {
		case n.Verb == "":
			return ""
		case seen[k]:
		case len(parts) == 3:
		case scope == Rule:
			parts = append(parts, fmt.Sprintf("every %s (%s) at %s that %s asks about",
				sanitize(verbOf(n.Action)), n.Effect, q.To.Host, sanitize(n.Rule.Source)))
		default:
			parts = append(parts, fmt.Sprintf("%s (%s) on %s", sanitize(verbOf(n.Action)), n.Effect, sanitize(n.Resource)))
		}
		seen[k] = true
	}
	if rest := len(seen) - len(parts); rest > 0 {
		parts = append(parts, fmt.Sprintf("%d more", rest))
	}
	for _, name := range q.CredentialsToApprove {
		if isDestructive(q) {
			parts = append(parts, "any use of credential "+name+" that the rules allow")
		} else {
			parts = append(parts, "any use of credential "+name+" that the rules allow, unless it is destructive")
		}
	}
	return strings.Join(parts, ", and ")
}
