package proxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

// A Question is a request, a flow or a statement that needs the user's approval. Its texts are the guest's.
type Question struct {
	To protocols.Endpoint
	// Client is what the program calls itself.
	Client       string
	Method, Path string
	// Actions are all that it does, and Asked are those that a rule asks about.
	Actions []protocols.Action
	Asked   []AskedAction
	// Credentials are those that it would use, and CredentialsToApprove those among them that need approval.
	Credentials, CredentialsToApprove []string
	// Detail is the start of its body, or its statement.
	Detail string
	// Fingerprint is equal for those that cannot be told apart in any way. It is empty where that is not known.
	Fingerprint string
	// Hit is set if the question is whether a tool's result may go to the model, and about nothing else.
	Hit *trace.Hit
}

// An AskedAction is an action, and the rule that asks about it.
type AskedAction struct {
	protocols.Action
	Rule *firewall.Rule
}

// An Answer is what came of a Question. The zero Answer refuses.
type Answer struct {
	// ID is that of the question that the user was put, now or earlier.
	ID     string
	Result trace.Answer
	// Reason says why it is no, in words that are safe to show to the guest.
	Reason string
}

func (p *Proxy) ask(ctx context.Context, q *Question) Answer {
	if p.config.Ask == nil {
		return Answer{Reason: "nobody can be asked"}
	}
	return p.config.Ask(ctx, q)
}

// approvals are what one request needs of the user, and has had.
type approvals struct {
	// pending are the decisions that have not been put to the user yet.
	pending []firewall.Decision
	// rules are those of all its decisions. Nothing is dialled under them while one is pending.
	rules       []*firewall.Rule
	credentials []string
	answer      Answer
	// firstRule is the rule or check that led to the first question.
	firstRule string
}

// require adds what a decision needs approval for, if it does.
func (c *approvals) require(p *Policy, d firewall.Decision, what firewall.Dial) {
	if d.Verdict != firewall.Ask || slices.Contains(c.rules, d.Rule) {
		return
	}
	var asks []firewall.Decision
	if what.Actions != nil {
		asks = p.Firewall.Asks(what.To, what.Actions)
	}
	if asks == nil { // it is about the flow, or the address
		asks = []firewall.Decision{{Verdict: firewall.Ask, Rule: d.Rule}}
	}
	for _, ask := range asks {
		if !slices.Contains(c.rules, ask.Rule) {
			c.rules = append(c.rules, ask.Rule)
		}
		if p.defers(what.To, ask.Action) {
			c.answer.Result = trace.Deferred
			c.firstRule = judge.SourceOf(ask)
		} else {
			c.pending = append(c.pending, ask)
		}
	}
}

// defers reports whether an action, which may be nil, amounts to an allowed read. The user is then asked about the one that follows it.
func (p *Policy) defers(to protocols.Endpoint, a *protocols.Action) bool {
	return a != nil && a.AsRead != nil && p.Firewall.Decide(to, []protocols.Action{*a.AsRead}).Verdict == firewall.Allow
}

// requireAddress reports whether a dial failed only since a rule about addresses asks, and then adds that rule.
func (c *approvals) requireAddress(err error) bool {
	r, refused := errors.AsType[*judge.Refusal](err)
	if !refused || r.Verdict != firewall.Ask || r.Rule == nil || c.pending != nil || slices.Contains(c.rules, r.Rule) {
		return false
	}
	c.rules = append(c.rules, r.Rule)
	c.pending = []firewall.Decision{{Verdict: firewall.Ask, Rule: r.Rule}}
	return true
}

// obtain puts to the user what is pending, and returns once the workspace is not paused.
func (c *approvals) obtain(ctx context.Context, p *Proxy, q *Question) error {
	q.CredentialsToApprove = slices.DeleteFunc(slices.Clone(q.CredentialsToApprove), func(name string) bool {
		return slices.Contains(c.credentials, name)
	})
	if c.pending == nil && len(q.CredentialsToApprove) == 0 {
		return p.waitIfPaused(ctx)
	}
	refusal := &judge.Refusal{Decision: firewall.Decision{Verdict: firewall.Ask}, By: byCredential}
	if c.pending != nil {
		refusal = judge.RefusalOf(c.pending[0])
	}
	q.Asked = needsOf(c.pending, q.Actions)
	c.firstRule = cmp.Or(c.firstRule, refusal.By)
	declined := c.answer.Result == trace.Denied || c.answer.Result == trace.Unanswered
	if !declined { // one no is enough
		c.answer = p.ask(ctx, q)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.answer.Result == trace.Approved:
		c.pending = nil
		c.credentials = append(c.credentials, q.CredentialsToApprove...)
		return p.waitIfPaused(ctx)
	case refusal.Rule == nil:
		refusal.Reason = fmt.Sprintf("credential %s needs the user's approval, and %s", q.CredentialsToApprove[0], c.answer.Reason)
	default:
		refusal.Reason = "this needs the user's approval, and " + c.answer.Reason
	}
	return refusal
}

// needsOf says what each decision is about. One about a whole request is about all that its decoders have found,
// so that a grant for a method cannot cover what is worse than the method says.
func needsOf(asks []firewall.Decision, all []protocols.Action) (needs []AskedAction) {
	for _, d := range asks {
		if d.Action != nil && (d.Action.Protocol != protocols.WebProtocol || all[0].Protocol == protocols.WebProtocol) {
			needs = append(needs, AskedAction{*d.Action, d.Rule})
			continue
		}
		for _, a := range all {
			needs = append(needs, AskedAction{a, d.Rule})
		}
	}
	return needs
}

// recordIn puts the outcome in a record, whose verdict is then ask.
func (c *approvals) recordIn(r *trace.Record) {
	if c.firstRule == "" {
		return
	}
	r.Question, r.Answer = c.answer.ID, cmp.Or(c.answer.Result, trace.Unanswered)
	if r.Verdict == firewall.Allow.String() {
		r.Verdict, r.Rule = firewall.Ask.String(), c.firstRule
	}
}

func questionOf(r *protocols.Request, actions []protocols.Action, plan *swap.Plan) *Question {
	const maxDetail = 4 << 10
	q := &Question{To: r.To, Method: r.Method, Path: r.Path, Actions: actions, Client: r.Header.Get("User-Agent")}
	q.Client, _, _ = strings.Cut(q.Client, " ")
	if r.Query != "" {
		q.Path += "?" + r.Query
	}
	if start := string(r.Body[:min(len(r.Body), maxDetail)]); !strings.Contains(start, "\x00") { // which is text
		q.Detail = start
	}
	if plan != nil {
		q.Credentials, q.CredentialsToApprove = plan.Credentials(), plan.NeedApproval()
	}
	return q
}

// stableHeaders returns the headers of a request, but for those that differ each time that it is sent.
func stableHeaders(h http.Header) string {
	var all strings.Builder
	_ = h.WriteSubset(&all, map[string]bool{ // a builder takes all
		"Authorization": true, "Date": true, "Traceparent": true, "X-Request-Id": true, "Kubectl-Session": true,
		"X-Amz-Date": true, "Amz-Sdk-Invocation-Id": true, "Amz-Sdk-Request": true,
	})
	return all.String()
}

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return string(h.Sum(nil))
}
