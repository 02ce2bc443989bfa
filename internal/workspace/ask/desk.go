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
	// denialMemory is how long a no also answers what asks the same again.
	denialMemory = time.Minute
)

// ErrUnknown says that an id names nothing at this desk.
var ErrUnknown = errors.New("no such id")

// A Desk has one workspace's questions and grants. Its fields must be set before its first use.
type Desk struct {
	Workspace string
	// Redact takes secrets out of a text of the guest's.
	Redact func(string) string
	// Trace is given each question and answer, and Raised each new question. Neither may call the desk.
	Trace  func(*trace.Record)
	Raised func(Question)

	mu      sync.Mutex
	waiting []*pending
	grants  []*Grant
	denials map[key]denial
	changed chan struct{}
}

type pending struct {
	Question
	// request is nil for an alert, which has answered instead.
	request  *proxy.Question
	answered func(yes bool)
	// about stands for all that it needs.
	about  key
	done   chan struct{}
	answer proxy.Answer
}

type denial struct {
	id    string
	until time.Time
}

// now has no monotonic reading, since grants must also run out while the machine sleeps.
func now() time.Time { return time.Now().Round(0) }

// Ask answers by a grant or a recent denial, or else waits for the user.
func (d *Desk) Ask(ctx context.Context, q *proxy.Question, patience time.Duration) proxy.Answer {
	p, answer := d.join(q, patience)
	if p == nil {
		return answer
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	answer = proxy.Answer{ID: p.ID, Result: trace.Unanswered}
	select {
	case <-p.done:
	case <-ctx.Done():
		answer.Reason = "its request has ended"
	case <-timeout.C:
		answer.Reason = fmt.Sprintf("nobody answered within ask-timeout (%v); the user can answer with verbot ask while a request waits",
			patience)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.waiting, p) {
		return p.answer
	}
	p.Waiting--
	if p.Waiting == 0 {
		d.settle(p, answer, answer.Reason)
	}
	d.announce()
	return answer
}

// join returns the question to wait for, or else the answer.
func (d *Desk) join(q *proxy.Question, patience time.Duration) (*pending, proxy.Answer) {
	about := keyOf(fmt.Sprint(keysOf(q, Resource)))
	if q.Hit != nil {
		about = keyOf(q.Hit.ID)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if id := d.granted(q); id != "" {
		return nil, proxy.Answer{ID: id, Result: trace.Approved}
	} else if no := d.denials[about]; now().Before(no.until) {
		return nil, proxy.Answer{ID: no.id, Result: trace.Denied, Reason: "the user denied it less than a minute ago"}
	}
	i := slices.IndexFunc(d.waiting, func(p *pending) bool { return p.about == about && q.Same != "" && p.request.Same == q.Same })
	if i < 0 && len(d.waiting) >= maxQuestions {
		return nil, proxy.Answer{
			Result: trace.Unanswered, Reason: fmt.Sprintf("%d questions are waiting, which is the limit", maxQuestions),
		}
	}
	defer d.announce()
	if i >= 0 {
		p := d.waiting[i]
		p.Waiting, p.Expires = p.Waiting+1, now().Add(patience)
		return p, proxy.Answer{}
	}
	p := &pending{Question: describe(q, d.show), request: q, about: about}
	p.Waiting, p.Expires = 1, now().Add(patience)
	d.raise(p)
	return p, proxy.Answer{}
}

func (d *Desk) show(s string) string {
	return text.Clip(text.Printable(d.Redact(text.Clip(s, 8*maxText))), maxText)
}

// Alert puts a question of the tripwire's, which waits until it is answered or withdrawn.
func (d *Desk) Alert(message string, answered func(resume bool)) (withdraw func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.announce()
	p := &pending{Question: Question{Kind: Tripwire, Summary: message}, answered: answered}
	d.raise(p)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if slices.Contains(d.waiting, p) {
			d.settle(p, proxy.Answer{Result: trace.Approved}, "resumed")
			d.announce()
		}
	}
}

func (d *Desk) raise(p *pending) {
	p.ID, p.Workspace, p.Time, p.done = strings.ToLower(rand.Text()[:6]), d.Workspace, now(), make(chan struct{})
	if p.Kind == Tripwire { // nothing else moves until it is answered
		d.waiting = slices.Insert(d.waiting, 0, p)
	} else {
		d.waiting = append(d.waiting, p)
	}
	d.trace(p, "", "asked")
	d.Raised(p.Question)
}

// trace leaves out the query and the body, which only the user is shown.
func (d *Desk) trace(p *pending, answer trace.Answer, message string) {
	path, _, _ := strings.Cut(p.Path, "?")
	d.Trace(&trace.Record{
		Kind: trace.Question, Question: p.ID, Answer: answer, Message: message, Host: p.Host, Port: p.Port, Method: p.Method, Path: path,
		Actions: p.Actions, Rule: cmp.Or(p.Rule, string(p.Kind)), Credentials: p.Credentials,
	})
}

func (d *Desk) settle(p *pending, answer proxy.Answer, message string) {
	d.waiting = slices.DeleteFunc(d.waiting, func(other *pending) bool { return other == p })
	d.trace(p, answer.Result, message)
	p.answer, p.answer.ID = answer, p.ID
	close(p.done)
}

// granted returns the id of a grant that completes the cover of all that a question needs, or "".
func (d *Desk) granted(q *proxy.Question) (id string) {
	d.expire()
	covered := func(keys ...key) bool {
		return slices.ContainsFunc(d.grants, func(g *Grant) bool {
			id = g.ID
			return slices.ContainsFunc(keys, func(k key) bool { return g.keys[k] })
		})
	}
	if slices.ContainsFunc(credentialKeys(q), func(k key) bool { return !covered(k) }) ||
		slices.ContainsFunc(q.Needs, func(n proxy.Need) bool { return !covered(needKey(q, n, Resource), needKey(q, n, Rule)) }) {
		return ""
	}
	return id
}

func (d *Desk) expire() {
	d.grants = slices.DeleteFunc(d.grants, func(g *Grant) bool { return !g.Until.IsZero() && !now().Before(g.Until) })
	maps.DeleteFunc(d.denials, func(_ key, no denial) bool { return !now().Before(no.until) })
}

// A Reply is the user's answer to a question.
type Reply struct {
	ID    string
	Allow bool
	// For and Scope are those of a yes. They are Once and Resource when empty.
	For   Term
	Scope Scope
	// By is where it was given.
	By string
}

// Answer takes a reply, and returns in words what it has done.
func (d *Desk) Answer(r Reply) (string, error) {
	p, said, err := d.answer(r)
	if err == nil && p.answered != nil {
		p.answered(r.Allow)
	}
	return said, err
}

func (d *Desk) answer(r Reply) (p *pending, said string, err error) {
	r.For, r.Scope = cmp.Or(r.For, Once), cmp.Or(r.Scope, Resource)
	term, known := terms[r.For]
	if !known {
		return nil, "", fmt.Errorf("%q is not once, 5m, 1h or session", r.For)
	} else if r.Scope != Resource && r.Scope != Rule {
		return nil, "", fmt.Errorf("%q is not resource or rule", r.Scope)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.waiting, func(p *pending) bool { return p.ID == r.ID })
	if i < 0 {
		return nil, "", ErrUnknown
	}
	p = d.waiting[i]
	answer, covers := proxy.Answer{Result: trace.Approved}, cmp.Or(p.Covers[r.Scope], p.Covers[Resource])
	switch {
	case p.Kind == Tripwire && r.Allow:
		said = "resumed"
	case p.Kind == Tripwire:
		answer.Result, said = trace.Denied, "stopped"
	case !r.Allow:
		answer, said = proxy.Answer{Result: trace.Denied, Reason: "the user denied it"}, "denied"
		d.deny(p)
	case r.For == Once, p.Kind == Injection:
		said = "allowed once"
	case covers == "":
		return nil, "", errors.New("no grant can be made for this, so it can only be allowed once")
	default:
		said = fmt.Sprintf("allowed %s: %s", term.words, covers)
		d.grant(p, r.Scope, covers, term.length)
	}
	d.settle(p, answer, said+" ("+r.By+")")
	for _, other := range slices.Clone(d.waiting) {
		switch {
		case other.request == nil:
		case !r.Allow && other.about == p.about:
			d.settle(other, answer, "denied with "+p.ID)
		case r.Allow && r.For != Once && d.granted(other.request) != "":
			d.settle(other, answer, "allowed by the grant "+p.ID)
		}
	}
	d.announce()
	return p, said, nil
}

func (d *Desk) deny(p *pending) {
	if d.denials == nil {
		d.denials = map[key]denial{}
	}
	d.denials[p.about] = denial{p.ID, now().Add(denialMemory)}
}

func (d *Desk) grant(p *pending, scope Scope, covers string, length time.Duration) {
	g := &Grant{ID: p.ID, Workspace: d.Workspace, Covers: covers, keys: map[key]bool{}}
	if length > 0 {
		g.Until = now().Add(length)
	}
	for _, k := range keysOf(p.request, scope) {
		g.keys[k] = true
	}
	d.grants = append(d.grants, g)
}

// Revoke ends a grant. What it has let through goes on.
func (d *Desk) Revoke(id string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire()
	i := slices.IndexFunc(d.grants, func(g *Grant) bool { return g.ID == id })
	if i < 0 {
		return "", ErrUnknown
	}
	said := "revoked: " + d.grants[i].Covers
	d.grants = slices.Delete(d.grants, i, i+1)
	d.Trace(&trace.Record{Kind: trace.Question, Question: id, Message: said})
	d.announce()
	return said, nil
}

// A State is what a desk has at one moment.
type State struct {
	// Questions are in the order in which to put them.
	Questions []Question
	Grants    []Grant
}

// State returns what the desk has, and a channel that is closed when that changes.
func (d *Desk) State() (s State, changed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire()
	for _, p := range d.waiting {
		s.Questions = append(s.Questions, p.Question)
	}
	for _, g := range d.grants {
		s.Grants = append(s.Grants, *g)
	}
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	return s, d.changed
}

func (d *Desk) announce() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}
