package proxy

import (
	"slices"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
)

// redactedFor is how long a batchVerdict's record is used again. Secrets come and go without a reload.
const redactedFor = time.Second

// A batchVerdict keeps the verdict on statements for as long as the policy stays.
type batchVerdict struct {
	session *session
	batch   protocols.Batch

	policy   *activePolicy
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

func (s *session) Rule(run protocols.Batch) protocols.BatchVerdict {
	return &batchVerdict{session: s, batch: run}
}

// verdict is that of the policy in force, with its rules about the server's address.
func (r *batchVerdict) verdict() firewall.Verdict {
	s := r.session
	by, dialled := s.proxy.current.Load(), s.dialled.Load()
	if by != r.policy || dialled != r.dialled {
		what := firewall.Dial{To: s.to}
		if dialled != nil {
			what = *dialled
		}
		what.Actions, what.Approved = r.batch.Actions, nil
		*r = batchVerdict{
			session: s, batch: r.batch, policy: by, dialled: dialled,
			decision: by.CheckAddress(by.Firewall.Decide(s.to, what.Actions), what),
		}
	}
	return r.decision.Verdict
}

func (r *batchVerdict) Allows() bool { return r.verdict() == firewall.Allow }
func (r *batchVerdict) Denies() bool { return r.verdict() == firewall.Deny }

func (r *batchVerdict) Decide(text string, whole bool) (err error) {
	s := r.session
	if err := s.proxy.waitIfPaused(s.ctx); err != nil {
		return err
	}
	verdict := r.verdict()
	record := r.newRecord()
	if verdict == firewall.Deny {
		err = statementsRefused{judge.RefusalOf(r.decision), r.batch.Actions}
	} else {
		var c approvals
		c.require(r.policy.Policy, r.decision, firewall.Dial{To: s.to, Actions: r.batch.Actions})
		if r.running == nil {
			r.running = s.dialWhileRunning(r.batch.Actions, c.rules)
		}
		s.proxy.swapAllowed(s.stream, r.policy, r.running)
		err = r.ask(&c, text, whole)
		c.recordIn(record)
	}
	traceErr := s.proxy.trace.tryWrite(r.policy.Policy, record, err)
	if traceErr != nil && err == nil && mayWrite(r.batch.Actions) {
		return errUnrecorded
	}
	return err
}

func (r *batchVerdict) newRecord() *trace.Record {
	s, now := r.session, time.Now()
	if r.record == nil || now.Sub(r.record.Time) > redactedFor {
		r.record = &trace.Record{
			Time: now, Kind: trace.Request, Scheme: s.protocol, Host: s.to.Host, Port: s.to.Port, Credentials: s.record.Credentials,
		}
		r.policy.recordBatch(r.record, r.batch)
		r.policy.recordDecision(r.record, r.decision, s.to, r.batch.Actions)
		taken := 0
		for _, statement := range r.batch.Statements[:min(len(r.batch.Statements), maxTracedActions)] {
			statement = r.policy.redactListed(statement, taken)
			taken += len(statement)
			r.record.Statements = append(r.record.Statements, statement)
		}
	}
	record := *r.record
	record.Time = now
	return &record
}

// ask holds statements for as long as they need the user's approval. A yes to the login's credential is none to destroy with it.
func (r *batchVerdict) ask(c *approvals, text string, whole bool) error {
	s := r.session
	var guarded []string
	if slices.ContainsFunc(r.batch.Actions, func(a protocols.Action) bool { return a.Effect == protocols.Destructive }) {
		guarded = s.needApproval
	}
	if c.pending == nil && guarded == nil {
		return nil
	}
	q := &Question{
		To: s.to, Client: s.login.Client, Actions: r.batch.Actions, Credentials: s.record.Credentials, CredentialsToApprove: guarded,
		Detail: text,
	}
	if whole {
		q.Fingerprint = digest(text)
	}
	return c.obtain(s.ctx, s.proxy, q)
}
