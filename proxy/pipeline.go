package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
	"verbot/trace"
)

// An exchange is one request on its way through the pipeline.
type exchange struct {
	proxy    *Proxy
	upstream *upstream // the policy that the request started with
	flow     *flow
	ctx      context.Context
	stream   *stream
	w        http.ResponseWriter
	in       *http.Request

	req       protocols.Request
	encrypted bool
	tripwire  *swap.Tripwire // nil if the guest holds no placeholder
	body      upload
	record    trace.Record
	answered  bool // the guest has been sent a status
}

// run is the pipeline. Its order is the security model: nothing is resolved or dialled before the verdict,
// and no secret is touched before that or goes anywhere but on the outbound copy.
func (x *exchange) run() error {
	if err := x.normalise(); err != nil {
		return err
	}
	if err := x.checkPlaceholders(); err != nil {
		return err
	}
	if err := x.decide(); err != nil {
		return err
	}
	out := x.outbound()
	plan, err := x.swap(out)
	if err != nil {
		return err
	}
	resp, err := x.send(out, plan)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return x.relay(resp)
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	f := r.Context().Value(flowKey{}).(*flow)
	if f.password != "" && !p.admitExplicit(w, r, f) {
		return
	}
	ctx, s, done := p.open(r.Context())
	defer done()
	paused := p.gate(ctx)
	x := &exchange{proxy: p, upstream: p.current.Load(), flow: f, ctx: ctx, stream: s, w: w, in: r}
	x.record = trace.Record{Time: time.Now(), Kind: trace.Request}
	x.body.init(x)
	defer x.body.release()

	err := x.guarded(paused)
	if _, refused := errors.AsType[*refusal](err); err != nil && !refused {
		err = cmp.Or(context.Cause(ctx), err) // why it was cut, rather than what that led to
	}
	cutShort := err != nil && x.answered
	if err != nil && !x.answered {
		x.record.Status = statusOf(err)
	}
	x.traceRequest(err)
	switch {
	case cutShort:
		panic(http.ErrAbortHandler) // so that the guest cannot take it for a clean end
	case err != nil:
		x.fail(err)
	}
}

// guarded runs the pipeline, and turns a panic into a refusal of this request alone.
func (x *exchange) guarded(paused error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%w (%v)", refuse(byBug, "verbot failed on this request; the trace has the details"), v)
		}
	}()
	x.describe()
	if paused != nil {
		return paused
	}
	return x.run()
}

// Judge returns the actions of a request and the verdict on them, with those address checks that need
// no look-up. The proxy decides by it.
func (p *Policy) Judge(r *protocols.Request) ([]protocols.Action, firewall.Decision) {
	actions := protocols.Web(r)
	d := p.Firewall.Decide(r.To, actions)
	target, routed := p.route(r.To)
	if addr, literal := target.Addr(); literal && d.Verdict == firewall.Allow {
		what := firewall.Dial{To: r.To, Addr: netip.AddrPortFrom(addr, target.Port), Actions: actions, Routed: routed}
		if admitted := p.Firewall.Admit(what); admitted.Verdict != firewall.Allow {
			return actions, admitted
		}
	}
	return actions, d
}

func (x *exchange) decide() error {
	var d firewall.Decision
	x.record.Actions, d = x.upstream.Judge(&x.req)
	if d.Verdict != firewall.Allow {
		return refusalOf(d)
	}
	x.record.Verdict, x.record.Rule = d.Verdict.String(), ruleOf(d)
	x.proxy.allow(x.stream, x.upstream, x.dial())
	return context.Cause(x.ctx)
}

func (x *exchange) dial() firewall.Dial {
	return firewall.Dial{To: x.req.To, Actions: x.record.Actions}
}

// swap puts the real credentials on the outbound request.
func (x *exchange) swap(out *http.Request) (*swap.Plan, error) {
	view := x.req
	view.Header = out.Header
	plan, err := x.upstream.Credentials.Plan(&view, x.encrypted)
	if err != nil {
		return nil, refuse(byCredential, err.Error())
	}
	if plan == nil {
		return nil, nil
	}
	if err := plan.Apply(x.ctx, out.Header); err != nil {
		return nil, err
	}
	x.record.Credentials = plan.Credentials()
	return plan, nil
}
