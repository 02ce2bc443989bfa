package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/protocols"
	"verbot/swap"
)

func (s *session) Admit(ctx context.Context, login protocols.Login) error {
	if err := s.proxy.waitIfPaused(ctx); err != nil {
		return err
	}
	s.judge()
	s.login = login
	s.policy.recordBatch(&s.record, protocols.Batch{Actions: login.Actions})
	if err := s.checkText(fmt.Sprint(login.User, " ", login.Database, " ", login.Settings)); err != nil {
		return err
	}
	if r := s.flowRefusal(); r != nil {
		r.Action = &login.Actions[0]
		s.policy.recordOffer(&s.record, r.Decision, offer.Refusal{To: s.to, Actions: login.Actions[:1]})
		return r
	}
	d := s.policy.Firewall.Decide(s.to, login.Actions)
	s.policy.recordDecision(&s.record, d, s.to, login.Actions)
	if d.Verdict == firewall.Deny {
		return judge.RefusalOf(d)
	}
	s.approvals.require(s.policy.Policy, d, firewall.Dial{To: s.to, Actions: login.Actions})
	s.admitted = true
	return nil
}

// flowRefusal returns why the flow may not be used, whatever the rules of its protocol say, or nil.
func (s *session) flowRefusal() *judge.Refusal {
	named := slices.Contains(s.policy.Firewall.Decoders(s.to), s.protocol)
	switch {
	case s.excess:
		return tooManyFlows()
	case s.forwarded && !s.policy.Credentials.HasCredentialFor(s.to):
		return refuse(byCredential, "the policy no longer has a credential for this port")
	case !named && s.verdict.Opaque.Verdict == firewall.Deny:
		return judge.RefusalOf(s.verdict.Opaque)
	}
	return s.checkServerName()
}

// checkText passes a part of the login by the tripwire.
func (s *session) checkText(text string) error {
	if tripwire := s.policy.Credentials.Tripwire(s.to); tripwire != nil {
		if _, trip := tripwire.Feed([]byte(text), true); trip != nil {
			return s.raiseAlarm(trip)
		}
	}
	return nil
}

func (s *session) Connect(ctx context.Context, proof protocols.Proof) (*protocols.Server, error) {
	if !s.admitted {
		return nil, errors.New("the decoder has connected without a verdict")
	}
	if password, ok := proof.(protocols.Password); ok {
		if err := s.checkText(string(password)); err != nil {
			return nil, err
		}
	}
	server, err := s.logIn(ctx, proof)
	if why, ok := errors.AsType[swap.LoginError](err); ok {
		return nil, refuse(byCredential, string(why))
	}
	if err != nil {
		return nil, err
	}
	s.setReadTimeout(0)
	s.whenIdle = s.dialWhileRunning(nil, nil)
	s.idleJudgedBy = s.policy
	s.Idle()
	s.server = server
	server.Out = s.serverSink(server.Conn)
	s.proxy.sessions.Store(cancelKey{s.to, server.Key}, server)
	return server, nil
}

// logIn finds the credential, asks the user where that is needed, and only then reads a secret and dials.
func (s *session) logIn(ctx context.Context, proof protocols.Proof) (*protocols.Server, error) {
	connector := s.policy.Connectors[s.protocol]
	credential, err := s.policy.Credentials.FindLogin(s.to, connector.Kind(), proof)
	if err != nil {
		return nil, err
	}
	question := Question{To: s.to, Client: s.login.Client, Actions: s.login.Actions, Fingerprint: "login"}
	if credential != nil {
		question.Credentials = []string{credential.Name}
		if credential.Ask {
			question.CredentialsToApprove, s.needApproval = question.Credentials, question.Credentials
		}
	}
	for { // again if the server's address turns out to need approval too
		what, err := s.approveLogin(question)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, silenceWait+dialTimeout)
		server, err := connector.Connect(ctx, s.newAttempt(what, credential, proof))
		cancel()
		if err == nil {
			s.record.Credentials = question.Credentials
		}
		if !s.approvals.requireAddress(err) {
			return server, err
		}
	}
}

// approveLogin waits for the user, and returns what may then be dialled.
func (s *session) approveLogin(question Question) (firewall.Dial, error) {
	s.setReadTimeout(0)
	defer s.setReadTimeout(silenceWait)
	what := firewall.Dial{To: s.to, Actions: s.login.Actions[:1], Approved: s.approvals.rules}
	s.proxy.setAllowed(s.stream, s.policy, what)
	return what, s.approvals.obtain(s.ctx, s.proxy, &question)
}

func (s *session) newAttempt(what firewall.Dial, credential *swap.Issued, proof protocols.Proof) swap.Attempt {
	a := swap.Attempt{Login: s.login, Credential: credential, Proof: proof, To: s.to, Roots: s.policy.roots(), GuestUsesTLS: s.encrypted}
	if s.allowsLegacyTLS() {
		a.AdjustTLS = allowLegacyTLS
	}
	a.Dial = func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := s.proxy.current.Load().connect(ctx, what, true)
		if err == nil {
			s.dialled.CompareAndSwap(nil, new(dialOf(conn)))
		}
		return conn, err
	}
	return a
}

func (s *session) allowsLegacyTLS() bool {
	return s.policy.LegacyTLS != nil && s.policy.LegacyTLS(s.to)
}
