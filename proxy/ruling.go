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
	session *session
	run     protocols.Run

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

func (s *session) Rule(run protocols.Run) protocols.Ruling { return &ruling{session: s, run: run} }

// verdict is that of the policy in force, with its rules about the server's address.
func (r *ruling) verdict() firewall.Verdict {
	s := r.session
	by, dialled := s.proxy.current.Load(), s.dialled.Load()
	if by != r.by || dialled != r.dialled {
		what := firewall.Dial{To: s.to}
		if dialled != nil {
			what = *dialled
		}
		what.Actions, what.Approved = r.run.Actions, nil
		*r = ruling{
			session: s, run: r.run, by: by, dialled: dialled, decision: by.CheckAddress(by.Firewall.Decide(s.to, what.Actions), what),
		}
	}
	return r.decision.Verdict
}

func (r *ruling) Allows() bool { return r.verdict() == firewall.Allow }
func (r *ruling) Denies() bool { return r.verdict() == firewall.Deny }

func (r *ruling) Decide(text string, whole bool) (err error) {
	s := r.session
	if err := s.proxy.gate(s.ctx); err != nil {
		return err
	}
	verdict := r.verdict()
	record := r.newRecord()
	if verdict == firewall.Deny {
		err = statementsRefused{judge.RefusalOf(r.decision), r.run.Actions}
	} else {
		var c consent
		c.require(r.by.Policy, r.decision, firewall.Dial{To: s.to, Actions: r.run.Actions})
		if r.running == nil {
			r.running = s.running(r.run.Actions, c.rules)
		}
		s.proxy.register(s.stream, r.by, r.running)
		err = r.ask(&c, text, whole)
		c.note(record)
	}
	if s.proxy.keep(r.by.Policy, record, err) != nil && err == nil && changes(r.run.Actions) {
		return errUnrecorded
	}
	return err
}

func (r *ruling) newRecord() *trace.Record {
	s, now := r.session, time.Now()
	if r.record == nil || now.Sub(r.record.Time) > redactedFor {
		r.record = &trace.Record{
			Time: now, Kind: trace.Request, Scheme: s.protocol, Host: s.to.Host, Port: s.to.Port, Credentials: s.record.Credentials,
		}
		r.by.noteRun(r.record, r.run)
		r.by.noteDecision(r.record, r.decision, s.to, r.run.Actions)
		taken := 0
		for _, statement := range r.run.Statements[:min(len(r.run.Statements), maxTracedActions)] {
			statement = r.by.listed(statement, taken)
			taken += len(statement)
			r.record.Statements = append(r.record.Statements, statement)
		}
	}
	record := *r.record
	record.Time = now
	return &record
}

// ask holds statements for as long as they need the user's approval. A yes to the login's credential is none to destroy with it.
func (r *ruling) ask(c *consent, text string, whole bool) error {
	s := r.session
	var guarded []string
	if slices.ContainsFunc(r.run.Actions, func(a protocols.Action) bool { return a.Effect == protocols.Destructive }) {
		guarded = s.needApproval
	}
	if c.open == nil && guarded == nil {
		return nil
	}
	q := &Question{
		To: s.to, Client: s.login.Client, Actions: r.run.Actions, Credentials: s.record.Credentials, Guarded: guarded, Detail: text,
	}
	if whole {
		q.Same = digest(text)
	}
	return c.obtain(s.ctx, s.proxy, q)
}
