package proxy

import (
	"context"
	"sync/atomic"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/protocols"
)

// A stream is a request or a tunnel that is under way.
type stream struct {
	cancel context.CancelCauseFunc
	// allowed is what has been allowed or is being asked about, once something is. Its Addr is valid once there is a connection.
	allowed atomic.Pointer[firewall.Dial]
	// request is nil for a tunnel, and for a stream protocol.
	request *protocols.Request
	proven  []protocols.Action
	// unread says that the messages of its WebSocket are not judged.
	unread bool
}

// openStream registers a stream. Its context ends when it is cut, and done must be called when it is over.
func (p *Proxy) openStream(parent context.Context) (ctx context.Context, s *stream, done func()) {
	ctx, cut := context.WithCancelCause(parent)
	s = &stream{cancel: cut}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[s] = struct{}{}
	return ctx, s, func() {
		cut(nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.streams, s)
		p.drained.Broadcast()
	}
}

// setAllowed stores what a policy has let a stream do, and catches a reload that came since it was judged.
func (p *Proxy) setAllowed(s *stream, by *activePolicy, what firewall.Dial) {
	p.swapAllowed(s, by, &what)
}

// swapAllowed is setAllowed for what is done again and again. It returns the policy that has judged it last.
// A reload that this does not see comes after the store, and so sees that.
func (p *Proxy) swapAllowed(s *stream, by *activePolicy, what *firewall.Dial) *activePolicy {
	s.allowed.Store(what)
	if p.current.Load() == by {
		return by
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.current.Load()
	s.cancelIfDenied(now.Policy)
	return now
}

// cancelIfDenied cuts the stream unless a policy lets it go on.
func (s *stream) cancelIfDenied(policy *Policy) {
	if err := s.check(policy); err != nil {
		s.cancel(err)
	}
}

func (s *stream) check(policy *Policy) (err error) {
	defer recoverPanic(&err)
	allowed := s.allowed.Load()
	if allowed == nil {
		return nil
	}
	what := *allowed
	var d firewall.Decision
	switch {
	case s.request == nil && what.Actions == nil:
		d = policy.Firewall.Flow(what.To).Opaque
	case s.request == nil:
		d = policy.DecideStream(what.To, what.Actions).Decision
	case s.unread && (policy.messageDecoderFor(s.request) != nil || policy.screens(s.request)):
		d.Reason = "the new policy has to read this connection's messages"
	default:
		j := policy.DecideProven(s.request, s.proven) // the new policy may name other decoders
		what.Actions, d = j.Views, j.Decision
	}
	d = policy.CheckAddress(d, what)
	if d.Verdict == firewall.Deny || d.Verdict == firewall.Ask && what.Approved == nil {
		return judge.RefusalOf(d)
	}
	return nil
}
