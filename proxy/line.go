package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap"
)

// A line is a flow in a protocol that has a wire of its own. It is the pipeline for that flow's statements.
type line struct {
	*triage
	protocol string
	// connection is the action for which the flow was let in, and dialled is where it has led.
	connection protocols.Action
	dialled    atomic.Pointer[firewall.Dial]
	loggedIn   *swap.Connection
	client     string
	// guarded has the login's credential, if that needs approval.
	guarded []string
	// resting is what the stream does between statements, and restedBy is the last policy to have judged that.
	resting  *firewall.Dial
	restedBy *upstream
	out, in  atomic.Int64
}

// A cancelKey names a session to a request to cancel.
type cancelKey struct {
	to  protocols.Endpoint
	key string
}

// findWire returns the protocol in which the flow opens, or "".
func (t *triage) findWire() string {
	const opening = 8
	t.deadline(refusedWait)
	defer t.deadline(0)
	for len(t.peeked) < opening {
		// More is awaited only after a zero, with which the length of a short message starts.
		if len(t.peeked) == 0 || t.peeked[0] != 0 || t.peekMore() != nil {
			return ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.upstream.Decoders.Stream)) {
		if t.upstream.Decoders.Stream[name].Opens(t.peeked) {
			return name
		}
	}
	return ""
}

// serveWire runs the flow to its end. release keeps the end of the stream from closing the flow at once.
func (t *triage) serveWire(protocol string, release func() bool) {
	l := &line{triage: t, protocol: protocol}
	// The guest gets a moment to read why it is being cut off.
	raw := t.Conn
	release()
	defer context.AfterFunc(t.ctx, func() { _ = raw.SetDeadline(time.Now().Add(time.Second)) })()
	t.deadline(silenceWait)
	err := guard(func() error { return t.upstream.Decoders.Stream[protocol].Serve(t.ctx, t.flow, l) })
	if l.loggedIn != nil {
		l.loggedIn.Conn.Close()
		if isRefusal(context.Cause(t.ctx)) { // the server would finish the statement, and commit it
			l.Cancel(t.proxy.ctx, l.loggedIn.Key)
		}
		t.proxy.sessions.Delete(cancelKey{t.to, l.loggedIn.Key})
	}
	if t.record.Actions != nil || err != nil {
		t.record.BytesOut, t.record.BytesIn = l.out.Load(), l.in.Load()
		t.consent.note(&t.record)
		t.proxy.finish(l.policy(), &t.record, err)
	}
}

func (l *line) policy() *Policy { return l.proxy.current.Load().Policy }

func (l *line) Secure() error {
	if l.encrypted {
		return errors.New("the client asks for TLS inside TLS")
	}
	_, err := l.terminate()
	l.deadline(silenceWait)
	return err
}

// obstacle returns why the flow may not be used, whatever the rules of its protocol say, or nil.
func (l *line) obstacle() *judge.Refusal {
	switch named := slices.Contains(l.upstream.Firewall.Decoders(l.to), l.protocol); {
	case l.excess:
		return tooManyFlows()
	case l.forwarded && !l.upstream.Credentials.HasCredentialFor(l.to):
		return refuse(byCredential, "the policy no longer has a credential for this port")
	case !named && l.check.Opaque.Verdict == firewall.Deny:
		return judge.RefusalOf(l.check.Opaque)
	}
	return l.checkServerName()
}

func (l *line) Login(ctx context.Context, login protocols.Login) (*protocols.Server, error) {
	if err := l.proxy.gate(ctx); err != nil {
		return nil, err
	}
	l.judge()
	l.connection = login.Actions[0]
	l.upstream.noteRun(&l.record, protocols.Run{Actions: login.Actions})
	if err := l.checkText(fmt.Sprint(login.User, " ", login.Database, " ", login.Settings)); err != nil {
		return nil, err
	}
	ask := login.Password
	login.Password = func() (string, error) {
		password, err := ask()
		return password, cmp.Or(err, l.checkText(password))
	}
	if r := l.obstacle(); r != nil {
		r.Action = &l.connection
		l.upstream.noteOffer(&l.record, r.Decision, offer.Refusal{To: l.to, Actions: login.Actions[:1]})
		return nil, r
	}
	d := l.upstream.Firewall.Decide(l.to, login.Actions)
	l.upstream.noteDecision(&l.record, d, l.to, login.Actions)
	if d.Verdict == firewall.Deny {
		return nil, judge.RefusalOf(d)
	}
	l.client = login.Settings["application_name"]
	l.consent.require(l.upstream.Policy, d, firewall.Dial{To: l.to, Actions: login.Actions})
	conn, err := l.logIn(ctx, login)
	if why, is := errors.AsType[swap.LoginError](err); is {
		return nil, refuse(byCredential, string(why))
	} else if err != nil {
		return nil, err
	}
	l.deadline(0)
	l.resting, l.restedBy = l.running(nil, nil), l.upstream
	l.Rest()
	l.loggedIn = conn
	if conn.Credential != "" {
		l.record.Credentials = []string{conn.Credential}
	}
	l.proxy.sessions.Store(cancelKey{l.to, conn.Key}, conn)
	conn.Out = l.watched(conn.Conn)
	return &conn.Server, nil
}

// logIn asks the user where that is needed, and connects.
func (l *line) logIn(ctx context.Context, login protocols.Login) (*swap.Connection, error) {
	what := firewall.Dial{To: l.to, Actions: login.Actions[:1]}
	question := Question{To: l.to, Client: l.client, Actions: login.Actions, Same: "login"}
	approve := func() error {
		l.deadline(0)
		defer l.deadline(silenceWait)
		what.Approved = l.consent.rules
		l.proxy.allow(l.stream, l.upstream, what)
		return l.consent.obtain(l.ctx, l.proxy, new(question))
	}
	// The time that the user takes does not count.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := time.AfterFunc(silenceWait+dialTimeout, func() { cancel(context.DeadlineExceeded) })
	defer limit.Stop()
	route := swap.Route{To: l.to, Roots: l.upstream.roots(), Encrypted: l.encrypted}
	if l.allowsLegacyTLS() {
		route.AdjustTLS = allowLegacyTLS
	}
	route.Approve = func(credential string, guarded bool) error {
		limit.Stop()
		defer limit.Reset(silenceWait + dialTimeout)
		if credential != "" {
			question.Credentials = []string{credential}
		}
		if guarded {
			question.Guarded, l.guarded = question.Credentials, question.Credentials
		}
		return approve()
	}
	route.Dial = func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := l.proxy.current.Load().connect(ctx, what, true)
		if err == nil {
			l.dialled.CompareAndSwap(nil, new(dialOf(conn)))
		}
		return conn, err
	}
	login.Password = sync.OnceValues(login.Password)
	for {
		conn, err := l.upstream.Credentials.LogIn(ctx, route, login)
		if !l.consent.requireAddress(err) {
			return conn, err
		}
	}
}

func (l *line) allowsLegacyTLS() bool {
	return l.upstream.LegacyTLS != nil && l.upstream.LegacyTLS(l.to)
}

// checkText passes a part of the login by the tripwire.
func (l *line) checkText(s string) error {
	if wire := l.upstream.Credentials.Tripwire(l.to); wire != nil {
		if _, trip := wire.Feed([]byte(s), true); trip != nil {
			return l.tripped(trip)
		}
	}
	return nil
}

func (l *line) tripped(trip *swap.Trip) error {
	r := alertOf("trip", trip)
	r.Host, r.Port = l.to.Host, l.to.Port
	l.proxy.finish(l.policy(), r, nil)
	l.proxy.config.Tripped(trip)
	return refuse(byTripwire, trip.Error())
}

func (l *line) Cancel(ctx context.Context, key string) {
	if conn, known := l.proxy.sessions.Load(cancelKey{l.to, key}); known {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		_ = conn.(*swap.Connection).Cancel(ctx) // the protocol has no answer to give
	}
}

func (l *line) Reserve(size int) (func(), error) {
	return l.proxy.reserve(l.ctx, l.flow, size)
}

func (l *line) Rest() { l.restedBy = l.proxy.register(l.stream, l.restedBy, l.resting) }

// running returns what a reload has to judge while these actions run.
func (l *line) running(actions []protocols.Action, approved []*firewall.Rule) *firewall.Dial {
	what := *l.dialled.Load()
	what.Actions, what.Approved = append(slices.Clip(actions), l.connection), slices.Concat(approved, l.consent.rules)
	return &what
}

func (l *line) Failure(err error) protocols.Failure {
	if r, refused := errors.AsType[*judge.Refusal](err); refused {
		actions := []protocols.Action{l.connection}
		if r.Action != nil {
			actions[0] = *r.Action
		}
		if statements, is := errors.AsType[statementsRefused](err); is {
			actions = statements.actions
		}
		return protocols.Failure{Code: "42501", Lines: l.policy().Advice(r, offer.Refusal{To: l.to, Actions: actions})}
	}
	if answer, is := errors.AsType[*swap.ServerError](err); is {
		return protocols.Failure{Code: answer.Code, Lines: []string{text.Printable(answer.Message)}}
	}
	if private, is := errors.AsType[*swap.PrivateCAError](err); is {
		return protocols.Failure{Code: "08006", Lines: []string{"verbot: " + private.Error()}}
	}
	lines := []string{"verbot: " + describeFault(err, l.to)}
	if isHandshakeAlert(err) && !l.allowsLegacyTLS() {
		lines = append(lines, "The server turned down the TLS handshake. If it has only outdated versions or ciphers, "+
			"ask the user to add this line to the policy: set legacy-tls "+l.to.String())
	}
	return protocols.Failure{Code: "08006", Lines: lines}
}
