// Package ask holds the questions that wait for the user, and the grants that their answers have made.
// It knows no terminal and no socket. All text that it gives out is safe to print.
package ask

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/proxy"
)

// A Kind says what a question is about.
type Kind string

// The kinds.
const (
	Request   Kind = "request"
	Injection Kind = "injection" // yes sends a tool's result to the model
	Tripwire  Kind = "tripwire"  // yes resumes the workspace, and no ends the run
)

// A Question is one that waits, as the user sees it.
type Question struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Kind      Kind      `json:"kind"`
	Time      time.Time `json:"time"`
	Expires   time.Time `json:"expires,omitzero"`
	// Summary says it all in one line.
	Summary string `json:"summary"`

	Client string `json:"client,omitempty"`
	Host   string `json:"host,omitempty"`
	Port   uint16 `json:"port,omitempty"`
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Actions are those that need approval, the worst first. More counts those past the limit.
	Actions []protocols.Action `json:"actions,omitempty"`
	More    int                `json:"more,omitempty"`
	// Rule is the first that asks, and RuleText is how it reads.
	Rule        string   `json:"rule,omitempty"`
	RuleText    string   `json:"rule_text,omitempty"`
	Credentials []string `json:"credentials,omitempty"`
	Note        string   `json:"note,omitempty"`
	Detail      string   `json:"detail,omitempty"`
	// Waiting is how many equal requests the answer is for.
	Waiting int `json:"waiting,omitempty"`
	// Covers says what a grant would cover, for each scope that it can have.
	Covers map[Scope]string `json:"covers,omitempty"`
}

const (
	maxListed = 100 // actions of a question
	maxText   = 400 // bytes of any one text of the guest's
)

// severity orders effects for someone who has to decide.
var severity = map[protocols.Effect]int{protocols.Destructive: 4, protocols.Unknown: 3, protocols.Secret: 2, protocols.Write: 1}

// describe returns a question as the user sees it. sanitize makes the guest's text safe to show.
func describe(q *proxy.Question, sanitize func(string) string) Question {
	d := Question{
		Kind: Request, Client: text.Truncate(sanitize(q.Client), 40), Host: q.To.Host, Port: q.To.Port, Method: sanitize(q.Method),
		Path:        sanitize(q.Path),
		Credentials: q.Credentials, Detail: sanitize(strings.Join(strings.Fields(q.Detail), " ")), Covers: map[Scope]string{},
	}
	actions := actionsToApprove(q)
	d.More = max(0, len(actions)-maxListed)
	for _, a := range actions[:len(actions)-d.More] {
		d.Actions = append(d.Actions, protocols.Action{
			Protocol: a.Protocol, Verb: sanitize(a.Verb), Resource: sanitize(a.Resource), Effect: a.Effect, Assumed: a.Assumed,
		})
		d.Note = cmp.Or(d.Note, sanitize(a.Note))
	}
	if q.Hit != nil {
		d.Kind = Injection
		d.Rule = "injection"
		d.RuleText = "set injection ask"
		d.Note = ""
		d.Summary = fmt.Sprintf("a result of %s, which holds %s, on its way to %s",
			cmp.Or(sanitize(q.Hit.Tool), "a tool"), q.Hit.Reason, q.To)
		return d
	}
	if q.Asked != nil {
		d.Rule = text.Printable(q.Asked[0].Rule.Source)
		d.RuleText = text.Printable(q.Asked[0].Rule.Text)
	} else {
		d.Rule = "credential"
		d.RuleText = "ask before each use of " + strings.Join(q.CredentialsToApprove, " and ")
	}
	d.Summary = fmt.Sprintf("%s%s at %s", d.Actions[0], andMore(len(actions)), q.To)
	if q.Credentials != nil {
		d.Summary += " with credential " + strings.Join(q.Credentials, " and ")
	}
	for _, scope := range []Scope{Resource, Rule} {
		covers := describeGrant(q, scope, sanitize)
		if covers != "" && covers != d.Covers[Resource] {
			d.Covers[scope] = covers
		}
	}
	return d
}

// actionsToApprove returns the actions that a question is about, each once, the worst first.
func actionsToApprove(q *proxy.Question) (actions []protocols.Action) {
	seen := map[string]bool{}
	add := func(a protocols.Action) {
		if s := a.String(); !seen[s] {
			seen[s] = true
			actions = append(actions, a)
		}
	}
	for _, need := range q.Asked {
		add(need.Action)
	}
	for _, a := range q.Actions {
		if q.CredentialsToApprove != nil || q.Asked == nil {
			add(a)
		}
	}
	slices.SortStableFunc(actions, func(a, b protocols.Action) int { return severity[b.Effect] - severity[a.Effect] })
	return actions
}

func andMore(all int) string {
	if all > 1 {
		return fmt.Sprintf(" and %d more", all-1)
	}
	return ""
}

// Lines returns the question in full.
func (q *Question) Lines() []string {
	switch q.Kind {
	case Tripwire:
		return strings.Split(q.Summary, "\n")
	case Injection:
		lines := []string{"This may be a prompt injection, in workspace " + q.Workspace + ":", q.Summary}
		for part := range slices.Chunk([]rune(q.Detail), 140) {
			lines = append(lines, "    > "+string(part))
		}
		return lines
	case Request:
	}
	const most = 5
	lines := []string{fmt.Sprintf("%s in workspace %s wants to:", cmp.Or(q.Client, "A program"), q.Workspace)}
	for _, a := range q.Actions[:min(len(q.Actions), most)] {
		lines = append(lines, "    "+a.String())
	}
	if rest := len(q.Actions) + q.More - most; rest > 0 {
		lines = append(lines, fmt.Sprintf("    and %d more, none of them worse", rest))
	}
	add := func(label, value string) {
		value = strings.TrimSpace(value)
		if value != "" {
			lines = append(lines, fmt.Sprintf("%-12s%s", label, value))
		}
	}
	add("At", protocols.Endpoint{Host: q.Host, Port: q.Port}.String())
	add("Credential", strings.Join(q.Credentials, ", "))
	if q.Waiting > 1 {
		add("Times", fmt.Sprintf("%d equal requests wait for this answer", q.Waiting))
	}
	add("Asked by", q.Rule+": "+q.RuleText)
	add("Note", q.Note)
	add("Request", q.Method+" "+q.Path)
	add("Text", q.Detail)
	return lines
}
