package ask

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/proxy"
)

const (
	maxQuestions = 256
	// denialLifetime is how long a denial also applies to identical questions.
	denialLifetime = time.Minute
)

// ErrUnknown says that no question or grant in this queue has an id.
var ErrUnknown = errors.New("no such id")

// An ApprovalQueue has one workspace's questions and grants. Its fields must be set before its first use.
type ApprovalQueue struct {
	Workspace string
	// Redact takes secrets out of a text of the guest's.
	Redact func(string) string
	// Trace is called for each question and answer, and OnQuestion for each new question. Neither may call the queue.
	Trace      func(*trace.Record)
	OnQuestion func(Question)

	mu      sync.Mutex
	waiting []*pendingQuestion
	grants  []*Grant
	denials map[grantKey]denial
	changed chan struct{}
}

type pendingQuestion struct {
	Question
	// request is nil for an alert, which has onAnswer instead.
	request  *proxy.Question
	onAnswer func(yes bool)
	// subject is a hash of everything that the question needs approved.
	subject grantKey
	done    chan struct{}
	answer  proxy.Answer
}

type denial struct {
	id    string
	until time.Time
}

// now has no monotonic reading, since grants must also run out while the machine sleeps.
func now() time.Time { return time.Now().Round(0) }

// Ask answers by a grant or a recent denial, or else waits for the user.
func (queue *ApprovalQueue) Ask(ctx context.Context, q *proxy.Question, timeout time.Duration) proxy.Answer {
	p, answer := queue.findOrAdd(q, timeout)
	if p == nil {
		return answer
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	answer = proxy.Answer{ID: p.ID, Result: trace.Unanswered}
	select {
	case <-p.done:
	case <-ctx.Done():
		answer.Reason = "its request has ended"
	case <-timer.C:
		answer.Reason = fmt.Sprintf("nobody answered within ask-timeout (%v); the user can answer with verbot ask while a request waits",
			timeout)
	}
	queue.mu.Lock()
	defer queue.mu.Unlock()
	if !slices.Contains(queue.waiting, p) {
		return p.answer
	}
	p.Waiting--
	if p.Waiting == 0 {
		queue.resolve(p, answer, answer.Reason)
	}
	queue.signalChange()
	return answer
}

// findOrAdd returns the question to wait for, or the answer if there is one already.
func (queue *ApprovalQueue) findOrAdd(q *proxy.Question, timeout time.Duration) (*pendingQuestion, proxy.Answer) {
	subject := keyOf(fmt.Sprint(keysOf(q, Resource)))
	if q.Hit != nil {
		subject = keyOf(q.Hit.ID)
	}
	queue.mu.Lock()
	defer queue.mu.Unlock()
	if id := queue.coveringGrant(q); id != "" {
		return nil, proxy.Answer{ID: id, Result: trace.Approved}
	} else if denied := queue.denials[subject]; now().Before(denied.until) {
		return nil, proxy.Answer{ID: denied.id, Result: trace.Denied, Reason: "the user denied it less than a minute ago"}
	}
	i := slices.IndexFunc(queue.waiting, func(p *pendingQuestion) bool {
		return p.subject == subject && q.Fingerprint != "" && p.request.Fingerprint == q.Fingerprint
	})
	if i < 0 && len(queue.waiting) >= maxQuestions {
		return nil, proxy.Answer{
			Result: trace.Unanswered, Reason: fmt.Sprintf("%d questions are waiting, which is the limit", maxQuestions),
		}
	}
	defer queue.signalChange()
	if i >= 0 {
		p := queue.waiting[i]
		p.Waiting++
		p.Expires = now().Add(timeout)
		return p, proxy.Answer{}
	}
	p := &pendingQuestion{Question: describe(q, queue.sanitize), request: q, subject: subject}
	p.Waiting = 1
	p.Expires = now().Add(timeout)
	queue.add(p)
	return p, proxy.Answer{}
}

func (queue *ApprovalQueue) sanitize(s string) string {
	return text.Truncate(text.Printable(queue.Redact(text.Truncate(s, 8*maxText))), maxText)
}

// Alert adds a question from the tripwire, which waits until it is answered or withdrawn.
func (queue *ApprovalQueue) Alert(message string, answered func(resume bool)) (withdraw func()) {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	defer queue.signalChange()
	p := &pendingQuestion{Question: Question{Kind: Tripwire, Summary: message}, onAnswer: answered}
	queue.add(p)
	return func() {
		queue.mu.Lock()
		defer queue.mu.Unlock()
		if slices.Contains(queue.waiting, p) {
			queue.resolve(p, proxy.Answer{Result: trace.Approved}, "resumed")
			queue.signalChange()
		}
	}
}

func (queue *ApprovalQueue) add(p *pendingQuestion) {
	p.ID = strings.ToLower(rand.Text()[:6])
	p.Workspace = queue.Workspace
	p.Time = now()
	p.done = make(chan struct{})
	if p.Kind == Tripwire { // nothing else moves until it is answered
		queue.waiting = slices.Insert(queue.waiting, 0, p)
	} else {
		queue.waiting = append(queue.waiting, p)
	}
	queue.trace(p, "", "asked")
	queue.OnQuestion(p.Question)
}

// trace leaves out the query and the body, which only the user is shown.
func (queue *ApprovalQueue) trace(p *pendingQuestion, answer trace.Answer, message string) {
	path, _, _ := strings.Cut(p.Path, "?")
	queue.Trace(&trace.Record{
		Kind: trace.Question, Question: p.ID, Answer: answer, Message: message, Host: p.Host, Port: p.Port, Method: p.Method, Path: path,
		Actions: p.Actions, Rule: cmp.Or(p.Rule, string(p.Kind)), Credentials: p.Credentials,
	})
}

func (queue *ApprovalQueue) resolve(p *pendingQuestion, answer proxy.Answer, message string) {
	queue.waiting = slices.DeleteFunc(queue.waiting, func(other *pendingQuestion) bool { return other == p })
	queue.trace(p, answer.Result, message)
	p.answer, p.answer.ID = answer, p.ID
	close(p.done)
}

// coveringGrant returns the id of a grant if the grants together cover all that a question needs, or else "".
func (queue *ApprovalQueue) coveringGrant(q *proxy.Question) (id string) {
	queue.expire()
	covered := func(keys ...grantKey) bool {
		return slices.ContainsFunc(queue.grants, func(g *Grant) bool {
			id = g.ID
			return slices.ContainsFunc(keys, func(k grantKey) bool { return g.keys[k] })
		})
	}
	if slices.ContainsFunc(credentialKeys(q), func(k grantKey) bool { return !covered(k) }) ||
		slices.ContainsFunc(q.Asked, func(n proxy.AskedAction) bool { return !covered(needKey(q, n, Resource), needKey(q, n, Rule)) }) {
		return ""
	}
	return id
}

func (queue *ApprovalQueue) expire() {
	queue.grants = slices.DeleteFunc(queue.grants, func(g *Grant) bool { return !g.Until.IsZero() && !now().Before(g.Until) })
	maps.DeleteFunc(queue.denials, func(_ grantKey, denied denial) bool { return !now().Before(denied.until) })
}

// A Reply is the user's answer to a question.
type Reply struct {
	ID    string
	Allow bool
	// For and Scope apply when Allow is set. They default to Once and Resource.
	For   Lifetime
	Scope Scope
	// By is where it was given.
	By string
}

// Answer takes a reply, and returns in words what it has done.
func (queue *ApprovalQueue) Answer(r Reply) (string, error) {
	p, message, err := queue.answer(r)
	if err == nil && p.onAnswer != nil {
		p.onAnswer(r.Allow)
	}
	return message, err
}

func (queue *ApprovalQueue) answer(r Reply) (p *pendingQuestion, message string, err error) {
	r.For = cmp.Or(r.For, Once)
	r.Scope = cmp.Or(r.Scope, Resource)
	term, known := terms[r.For]
	if !known {
		return nil, "", fmt.Errorf("%q is not once, 5m, 1h or session", r.For)
	}
	if r.Scope != Resource && r.Scope != Rule {
		return nil, "", fmt.Errorf("%q is not resource or rule", r.Scope)
	}
	queue.mu.Lock()
	defer queue.mu.Unlock()
	i := slices.IndexFunc(queue.waiting, func(p *pendingQuestion) bool { return p.ID == r.ID })
	if i < 0 {
		return nil, "", ErrUnknown
	}
	p = queue.waiting[i]
	answer := proxy.Answer{Result: trace.Approved}
	covers := cmp.Or(p.Covers[r.Scope], p.Covers[Resource])
	switch {
	case p.Kind == Tripwire && r.Allow:
		message = "resumed"
	case p.Kind == Tripwire:
		answer.Result, message = trace.Denied, "stopped"
	case !r.Allow:
		answer = proxy.Answer{Result: trace.Denied, Reason: "the user denied it"}
		message = "denied"
		queue.rememberDenial(p)
	case r.For == Once, p.Kind == Injection:
		message = "allowed once"
	case covers == "":
		return nil, "", errors.New("no grant can be made for this, so it can only be allowed once")
	default:
		message = fmt.Sprintf("allowed %s: %s", term.words, covers)
		queue.addGrant(p, r.Scope, covers, term.length)
	}
	queue.resolve(p, answer, message+" ("+r.By+")")
	for _, other := range slices.Clone(queue.waiting) {
		switch {
		case other.request == nil:
		case !r.Allow && other.subject == p.subject:
			queue.resolve(other, answer, "denied with "+p.ID)
		case r.Allow && r.For != Once && queue.coveringGrant(other.request) != "":
			queue.resolve(other, answer, "allowed by the grant "+p.ID)
		}
	}
	queue.signalChange()
	return p, message, nil
}

func (queue *ApprovalQueue) rememberDenial(p *pendingQuestion) {
	if queue.denials == nil {
		queue.denials = map[grantKey]denial{}
	}
	queue.denials[p.subject] = denial{p.ID, now().Add(denialLifetime)}
}

func (queue *ApprovalQueue) addGrant(p *pendingQuestion, scope Scope, covers string, length time.Duration) {
	g := &Grant{ID: p.ID, Workspace: queue.Workspace, Covers: covers, keys: map[grantKey]bool{}}
	if length > 0 {
		g.Until = now().Add(length)
	}
	for _, k := range keysOf(p.request, scope) {
		g.keys[k] = true
	}
	queue.grants = append(queue.grants, g)
}

// Revoke ends a grant. Requests that it has already allowed continue.
func (queue *ApprovalQueue) Revoke(id string) (string, error) {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	queue.expire()
	i := slices.IndexFunc(queue.grants, func(g *Grant) bool { return g.ID == id })
	if i < 0 {
		return "", ErrUnknown
	}
	message := "revoked: " + queue.grants[i].Covers
	queue.grants = slices.Delete(queue.grants, i, i+1)
	queue.Trace(&trace.Record{Kind: trace.Question, Question: id, Message: message})
	queue.signalChange()
	return message, nil
}

// A State is a snapshot of a queue.
type State struct {
	// Questions are in the order in which to put them.
	Questions []Question
	Grants    []Grant
}

// State returns a snapshot, and a channel that is closed at the next change.
func (queue *ApprovalQueue) State() (s State, changed <-chan struct{}) {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	queue.expire()
	for _, p := range queue.waiting {
		s.Questions = append(s.Questions, p.Question)
	}
	for _, g := range queue.grants {
		s.Grants = append(s.Grants, *g)
	}
	if queue.changed == nil {
		queue.changed = make(chan struct{})
	}
	return s, queue.changed
}

func (queue *ApprovalQueue) signalChange() {
	if queue.changed != nil {
		close(queue.changed)
		queue.changed = nil
	}
}
