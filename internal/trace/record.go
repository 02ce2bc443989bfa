// Package trace writes and reads the record of what a workspace did, as JSON Lines. It stores what it is
// given: those who make a record keep secrets out of it.
package trace

import (
	"time"

	"verbot/protocols"
)

// version is that of the format. A field may be added without changing it.
const version = 1

// A Kind says what a record is about.
type Kind string

// The kinds.
const (
	Request    Kind = "request"    // an HTTP request, allowed or refused
	Intent     Kind = "intent"     // a write that is about to be forwarded
	Firewall   Kind = "firewall"   // a flow that was not read as HTTP
	Credential Kind = "credential" // a source that failed
	Tripwire   Kind = "tripwire"   // a placeholder on its way to the wrong host; a pause; a resume
	Policy     Kind = "policy"     // a policy that was loaded or rejected
	Injection  Kind = "injection"  // a tool's result that looks like a prompt injection
	Question   Kind = "question"   // a question to the user, its answer, or the end of a grant
	Lookup     Kind = "lookup"     // a query for SRV, TXT or MX records, forwarded or not
	Lost       Kind = "lost"       // records that could not be written
)

// A Record is one line of a trace.
type Record struct {
	V         int       `json:"v"`
	Time      time.Time `json:"time"`
	Workspace string    `json:"workspace"`
	// Policy is the hash of the policy in force.
	Policy string `json:"policy"`
	Kind   Kind   `json:"kind"`
	// ID is shared by an intent and the record of how it ended.
	ID string `json:"id,omitempty"`

	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host,omitempty"`
	Port   uint16 `json:"port,omitempty"`
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Query and Headers hold only the few values that name an operation.
	Query   map[string][]string `json:"query,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	// Params are the names of the query's other parameters, and SignatureScope is "REGION/SERVICE" of an AWS signature.
	Params         []string `json:"params,omitempty"`
	SignatureScope string   `json:"signed,omitempty"`
	// Overrides are the other methods that the request asks to be taken for. One that is not known is empty.
	Overrides []string `json:"overrides,omitempty"`
	// Body is empty for a GET or HEAD that has none. BodySummary has the few facts about it that name an operation.
	Body        Body     `json:"body,omitempty"`
	BodySummary []string `json:"gist,omitempty"`
	Gaps        []Gap    `json:"gaps,omitempty"`
	// Statements are those of SQL, with no literal and no comment.
	Statements []string `json:"statements,omitempty"`

	Status   int   `json:"status,omitempty"`
	BytesOut int64 `json:"bytes_out"`
	BytesIn  int64 `json:"bytes_in"`
	Millis   int64 `json:"ms,omitempty"`

	Actions []protocols.Action `json:"actions,omitempty"`
	Verdict string             `json:"verdict,omitempty"`
	Rule    string             `json:"rule,omitempty"`
	// RuleVerdict is the verdict of the rules, where the request was then refused by something else.
	RuleVerdict string `json:"ruled,omitempty"`
	// Details has one for each of a decoder's actions. Decoders are those that had all that they need, whether or not
	// they claimed the request.
	Details  []Detail `json:"details,omitempty"`
	Decoders []string `json:"decoders,omitempty"`
	Lock     *Lock    `json:"lock,omitempty"`
	// Question is the id of the one that the user was asked, and Answer is what came of it.
	Question string `json:"question,omitempty"`
	Answer   Answer `json:"answer,omitempty"`
	// Observed says that the request was forwarded in spite of its verdict.
	Observed bool `json:"observed,omitempty"`
	// Suggestion is a narrow rule that would allow what the rules have refused, if there is one.
	Suggestion string `json:"suggestion,omitempty"`
	// DeniedBy is where a deny rule of the user's stands that covers the request. There is then no suggestion.
	DeniedBy string `json:"denied_by,omitempty"`
	// Quiet marks a refusal that is expected, such as that of an agent's telemetry.
	Quiet bool `json:"quiet,omitempty"`

	// Credentials were put into the request, and Scrubbed were taken out of the response.
	Credentials []string `json:"credentials,omitempty"`
	Scrubbed    []string `json:"scrubbed,omitempty"`
	Leaks       []Leak   `json:"leaks,omitempty"`
	Alert       *Alert   `json:"alert,omitempty"`
	Hit         *Hit     `json:"hit,omitempty"`
	// Lost is how many records a loss has cost. It is zero in the record of the loss's start.
	Lost int `json:"lost,omitempty"`
	// Message says in words what the other fields do not.
	Message string `json:"message,omitempty"`
	Full    *Full  `json:"full,omitempty"`
}

// An Answer is what came of the need for approval.
type Answer string

// The answers.
const (
	Approved   Answer = "approved"   // by the user, now or by a grant
	Deferred   Answer = "deferred"   // the request changes nothing, and the user is asked about the one that follows it
	Denied     Answer = "denied"     // by the user, now or within the last minute
	Unanswered Answer = "unanswered" // it timed out, or its client went away
)

// Passed reports whether the policy, and the user if they had a say, let the record's request through.
func (r *Record) Passed() bool {
	return r.Verdict == "allow" || r.Observed || r.Verdict == "ask" && (r.Answer == Approved || r.Answer == Deferred)
}

// A Hit is a tool's result that looks like a prompt injection.
type Hit struct {
	// ID is the start of the hash of its text.
	ID     string `json:"id"`
	Tool   string `json:"tool,omitempty"`
	Reason string `json:"reason"`
	// Score is the classifier's, if that has found it.
	Score   float64 `json:"score,omitempty"`
	Passage string  `json:"passage"`
}

// A Leak is a token in a request that verbot did not issue.
type Leak struct {
	Where   string `json:"where"`
	Preview string `json:"preview"`
}

// An Alert is a placeholder that was on its way to the record's host, which it was not issued for.
type Alert struct {
	// Level is "trip", or "warning" for the body of a request to a model.
	Level      string `json:"level"`
	Preview    string `json:"preview"`
	Credential string `json:"credential"`
	IssuedFor  string `json:"issued_for"`
	Where      string `json:"where"`
}
