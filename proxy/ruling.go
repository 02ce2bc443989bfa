package proxy

import (
	"slices"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
)

// redactedFor is how long a ruling's record is used again. Secrets come and go without a reload.
const redactedFor = time.Second

// A ruling keeps the verdict on statements for as long as the policy stays.
type ruling struct {
	line *line
	run  protocols.Run

	by       *upstream
	dialled  *firewall.Dial
	decision firewall.Decision
	// record and running are made once the statements are to run.
	record  *trace.Record
	running *firewall.Dial
}

// statementsRefused is a refusal with all the actions of its statements, which decide what can be offered.
type statementsRefused struct {
	*judge.Refusal
	actions []protocols.Action
}

func (e statementsRefused) Unwrap() error { return e.Refusal }

func (l *line) Rule(run protocols.Run) protocols.Ruling { return &ruling{line: l, run: run} }

// verdict is that of the policy in force, with its rules about the server's address.
func (r *ruling) verdict() firewall.Verdict {
	l := r.line
	by, dialled := l.proxy.current.Load(), l.dialled.Load()
	if by != r.by || dialled != r.dialled {
		what := firewall.Dial{To: l.to}
		if dialled != nil {
			what = *dialled
		}
		what.Actions, what.Approved = r.run.Actions, nil
		*r = ruling{line: l, run: r.run, by: by, dialled: dialled, decision: by.CheckAddress(by.Firewall.Decide(l.to, what.Actions), what)}
	}
	return r.decision.Verdict
}

func (r *ruling) Allows() bool { return r.verdict() == firewall.Allow }
func (r *ruling) Denies() bool { return r.verdict() == firewall.Deny }

func (r *ruling) Decide(text string, whole bool) (err error) {
	l := r.line
	if err := l.proxy.gate(l.ctx); err != nil {
		return err
	}
	verdict := r.verdict()
	record := r.newRecord()
	if verdict == firewall.Deny {
		err = statementsRefused{judge.RefusalOf(r.decision), r.run.Actions}
	} else {
		var c consent
		c.require(r.by.Policy, r.decision, firewall.Dial{To: l.to, Actions: r.run.Actions})
		if r.running == nil {
			r.running = l.running(r.run.Actions, c.rules)
		}
		l.proxy.register(l.stream, r.by, r.running)
		err = r.ask(&c, text, whole)
		c.note(record)
	}
	if l.proxy.keep(r.by.Policy, record, err) != nil && err == nil && changes(r.run.Actions) {
		return errUnrecorded
	}
	return err
}

func (r *ruling) newRecord() *trace.Record {
	l, now := r.line, time.Now()
	if r.record == nil || now.Sub(r.record.Time) > redactedFor {
		r.record = &trace.Record{
			Time: now, Kind: trace.Request, Scheme: l.protocol, Host: l.to.Host, Port: l.to.Port, Credentials: l.record.Credentials,
		}
		r.by.noteRun(r.record, r.run)
		r.by.noteDecision(r.record, r.decision, l.to, r.run.Actions)
		taken := 0
		for _, s := range r.run.Statements[:min(len(r.run.Statements), maxTracedActions)] {
			s = r.by.listed(s, taken)
			taken += len(s)
			r.record.Statements = append(r.record.Statements, s)
		}
	}
	record := *r.record
	record.Time = now
	return &record
}

// ask holds statements for as long as they need the user's approval. A yes to the login's credential is none to destroy with it.
func (r *ruling) ask(c *consent, text string, whole bool) error {
	l := r.line
	var guarded []string
	if slices.ContainsFunc(r.run.Actions, func(a protocols.Action) bool { return a.Effect == protocols.Destructive }) {
		guarded = l.guarded
	}
	if c.open == nil && guarded == nil {
		return nil
	}
	q := &Question{To: l.to, Client: l.client, Actions: r.run.Actions, Credentials: l.record.Credentials, Guarded: guarded, Detail: text}
	if whole {
		q.Same = digest(text)
	}
	return c.obtain(l.ctx, l.proxy, q)
}
