package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap"
)

// A session is a flow in a stream protocol. It is the protocols.Session of its decoder, and the pipeline for its statements.
type session struct {
	*triage
	protocol string
	login    protocols.Login
	admitted bool
	// dialled is where the login has led.
	dialled atomic.Pointer[firewall.Dial]
	server  *protocols.Server
	// needApproval has the login's credential, if the user has to approve its use.
	needApproval []string
	// whenIdle is what the stream does between statements, and idleJudgedBy is the last policy to have judged that.
	whenIdle     *firewall.Dial
	idleJudgedBy *upstream
	out, in      atomic.Int64
}

// A cancelKey names a session to a request to cancel.
type cancelKey struct {
	to  protocols.Endpoint
	key string
}

// findStreamProtocol returns the protocol in which the flow opens, or "".
func (t *triage) findStreamProtocol() string {
	if len(t.peeked) == 0 {
		return t.serverFirstProtocol()
	}
	t.deadline(refusedWait)
	defer t.deadline(0)
	decoders := t.upstream.Decoders.Stream
	for {
		needsMore := false
		for _, name := range slices.Sorted(maps.Keys(decoders)) {
			recognise := decoders[name].Opening().Recognise
			if recognise == nil {
				continue
			}
			match := recognise(t.peeked)
			if match == protocols.Matched {
				return name
			}
			needsMore = needsMore || match == protocols.NeedMoreBytes
		}
		if !needsMore || t.peekMore() != nil {
			return ""
		}
	}
}

// serverFirstProtocol returns a protocol in which the server speaks first, if a rule names one for the flow's destination, or "".
func (t *triage) serverFirstProtocol() string {
	for _, name := range t.upstream.Firewall.Decoders(t.to) {
		if decoder := t.upstream.Decoders.Stream[name]; decoder != nil && decoder.Opening().Recognise == nil {
			return name
		}
	}
	return ""
}

// serveSession runs the flow to its end. release keeps the end of the stream from closing the flow at once.
func (t *triage) serveSession(protocol string, release func() bool) {
	s := &session{triage: t, protocol: protocol}
	// The guest gets a moment to read why it is being cut off.
	raw := t.Conn
	release()
	defer context.AfterFunc(t.ctx, func() { _ = raw.SetDeadline(time.Now().Add(time.Second)) })()
	t.deadline(silenceWait)
	err := guard(func() error { return t.upstream.Decoders.Stream[protocol].Serve(t.ctx, t.flow, s) })
	if s.server != nil {
		s.server.Conn.Close()
		if isRefusal(context.Cause(t.ctx)) { // the server would finish the statement, and commit it
			cancelStatement(t.proxy.ctx, s.server)
		}
		t.proxy.sessions.Delete(cancelKey{t.to, s.server.Key})
	}
	if t.record.Actions != nil || err != nil {
		t.record.BytesOut, t.record.BytesIn = s.out.Load(), s.in.Load()
		t.consent.note(&t.record)
		t.proxy.finish(s.policy(), &t.record, err)
	}
}

func (s *session) policy() *Policy { return s.proxy.current.Load().Policy }

func (s *session) StartTLS() error {
	if s.encrypted {
		return errors.New("the client asks for TLS inside TLS")
	}
	_, err := s.terminate()
	s.deadline(silenceWait)
	return err
}

func (s *session) tripped(trip *swap.Trip) error {
	r := alertOf("trip", trip)
	r.Host, r.Port = s.to.Host, s.to.Port
	s.proxy.finish(s.policy(), r, nil)
	s.proxy.config.Tripped(trip)
	return refuse(byTripwire, trip.Error())
}

func (s *session) Cancel(ctx context.Context, key string) {
	if server, known := s.proxy.sessions.Load(cancelKey{s.to, key}); known {
		cancelStatement(ctx, server.(*protocols.Server))
	}
}

func cancelStatement(ctx context.Context, server *protocols.Server) {
	if server.Cancel == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_ = server.Cancel(ctx) // a request to cancel has no response
}

func (s *session) Reserve(size int) (func(), error) {
	return s.proxy.reserve(s.ctx, s.flow, size)
}

func (s *session) Idle() { s.idleJudgedBy = s.proxy.register(s.stream, s.idleJudgedBy, s.whenIdle) }

// running returns what a reload has to judge while these actions run.
func (s *session) running(actions []protocols.Action, approved []*firewall.Rule) *firewall.Dial {
	what := *s.dialled.Load()
	what.Actions, what.Approved = append(slices.Clip(actions), s.login.Actions[0]), slices.Concat(approved, s.consent.rules)
	return &what
}

func (s *session) Describe(err error) protocols.Failure {
	if r, refused := errors.AsType[*judge.Refusal](err); refused {
		return protocols.Failure{Refused: true, Lines: s.policy().Advice(r, offer.Refusal{To: s.to, Actions: s.refusedActions(err, r)})}
	}
	if refusal, ok := errors.AsType[*protocols.ServerError](err); ok {
		return protocols.Failure{ServerCode: refusal.Code, Lines: []string{text.Printable(refusal.Message)}}
	}
	if fault, ok := errors.AsType[protocols.GuestError](err); ok {
		return protocols.Failure{Lines: []string{"verbot: " + fault.Error()}}
	}
	lines := []string{"verbot: " + describeFault(err, s.to)}
	if isHandshakeAlert(err) && !s.allowsLegacyTLS() {
		lines = append(lines, "The server turned down the TLS handshake. If it has only outdated versions or ciphers, "+
			"ask the user to add this line to the policy: set legacy-tls "+s.to.String())
	}
	return protocols.Failure{Lines: lines}
}

// refusedActions returns those for which a rule can be offered.
func (s *session) refusedActions(err error, r *judge.Refusal) []protocols.Action {
	if statements, ok := errors.AsType[statementsRefused](err); ok {
		return statements.actions
	}
	if r.Action != nil {
		return []protocols.Action{*r.Action}
	}
	return s.login.Actions[:min(len(s.login.Actions), 1)]
}
