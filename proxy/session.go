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
	*flowHandler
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
	idleJudgedBy *activePolicy
	out, in      atomic.Int64
}

// A cancelKey names a session to a request to cancel.
type cancelKey struct {
	to  protocols.Endpoint
	key string
}

// findStreamProtocol returns the protocol in which the flow opens, or "".
func (h *flowHandler) findStreamProtocol() string {
	if len(h.peeked) == 0 {
		return h.serverFirstProtocol()
	}
	h.setReadTimeout(refusedWait)
	defer h.setReadTimeout(0)
	decoders := h.policy.Decoders.Stream
	for {
		needsMore := false
		for _, name := range slices.Sorted(maps.Keys(decoders)) {
			recognise := decoders[name].Opening().Recognise
			if recognise == nil {
				continue
			}
			match := recognise(h.peeked)
			if match == protocols.Matched {
				return name
			}
			needsMore = needsMore || match == protocols.NeedMoreBytes
		}
		if !needsMore || h.peekMore() != nil {
			return ""
		}
	}
}

// serverFirstProtocol returns a protocol in which the server speaks first, if a rule or a credential names one
// for the flow's destination, or "". With only a credential, the guest is greeted so that it can be told why it is refused.
func (h *flowHandler) serverFirstProtocol() string {
	serverSpeaksFirst := func(name string) bool {
		decoder := h.policy.Decoders.Stream[name]
		return decoder != nil && decoder.Opening().Recognise == nil
	}
	for _, name := range h.policy.Firewall.Decoders(h.to) {
		if serverSpeaksFirst(name) {
			return name
		}
	}
	for name, connector := range h.policy.Connectors {
		isForFlow := func(d swap.GuestDatabase) bool {
			return d.Kind == connector.Kind() && d.At.Canonical() == h.to.Canonical()
		}
		if serverSpeaksFirst(name) && slices.ContainsFunc(h.policy.Credentials.Databases(), isForFlow) {
			return name
		}
	}
	return ""
}

// serveSession runs the flow to its end. release keeps the end of the stream from closing the flow at once.
func (h *flowHandler) serveSession(protocol string, release func() bool) {
	s := &session{flowHandler: h, protocol: protocol}
	// The guest gets a moment to read why it is being cut off.
	raw := h.Conn
	release()
	defer context.AfterFunc(h.ctx, func() { _ = raw.SetDeadline(time.Now().Add(time.Second)) })()
	h.setReadTimeout(silenceWait)
	err := runRecovering(func() error { return h.policy.Decoders.Stream[protocol].Serve(h.ctx, h.flow, s) })
	if s.server != nil {
		s.server.Conn.Close()
		if isRefusal(context.Cause(h.ctx)) { // the server would finish the statement, and commit it
			cancelStatement(h.proxy.ctx, s.server)
		}
		h.proxy.sessions.Delete(cancelKey{h.to, s.server.Key})
	}
	if h.record.Actions != nil || err != nil {
		h.record.BytesOut, h.record.BytesIn = s.out.Load(), s.in.Load()
		h.approvals.recordIn(&h.record)
		h.proxy.trace.write(s.currentPolicy(), &h.record, err)
	}
}

func (s *session) currentPolicy() *Policy { return s.proxy.current.Load().Policy }

func (s *session) StartTLS() error {
	if s.encrypted {
		return errors.New("the client asks for TLS inside TLS")
	}
	_, err := s.terminateTLS()
	s.setReadTimeout(silenceWait)
	return err
}

func (s *session) raiseAlarm(trip *swap.Trip) error {
	r := alertOf("trip", trip)
	r.Host, r.Port = s.to.Host, s.to.Port
	s.proxy.trace.write(s.currentPolicy(), r, nil)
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
	return s.proxy.bodyMemory.reserveMessage(s.ctx, s.flow, size)
}

func (s *session) Idle() { s.idleJudgedBy = s.proxy.swapAllowed(s.stream, s.idleJudgedBy, s.whenIdle) }

// dialWhileRunning returns what a reload has to judge while these actions run.
func (s *session) dialWhileRunning(actions []protocols.Action, approved []*firewall.Rule) *firewall.Dial {
	what := *s.dialled.Load()
	what.Actions, what.Approved = append(slices.Clip(actions), s.login.Actions[0]), slices.Concat(approved, s.approvals.rules)
	return &what
}

func (s *session) Describe(err error) protocols.Failure {
	if r, refused := errors.AsType[*judge.Refusal](err); refused {
		return protocols.Failure{
			Refused: true, Lines: s.currentPolicy().Advice(r, offer.Refusal{To: s.to, Actions: s.refusedActions(err, r)}),
		}
	}
	if refusal, ok := errors.AsType[*protocols.ServerError](err); ok {
		return protocols.Failure{ServerCode: refusal.Code, Lines: []string{text.Printable(refusal.Message)}}
	}
	if guestErr, ok := errors.AsType[protocols.GuestError](err); ok {
		return protocols.Failure{Lines: []string{"verbot: " + guestErr.Error()}}
	}
	lines := []string{"verbot: " + describeUpstreamError(err, s.to)}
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
