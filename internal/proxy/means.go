package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"verbot/internal/firewall"
	"verbot/internal/protocols"
	"verbot/internal/swap"
)

// means are what an exchange lends a decoder.
type means struct {
	*exchange
	// allowed are the actions under which the request's own host may be asked.
	allowed []protocols.Action
}

func (m *means) Allows(actions []protocols.Action) bool {
	j := m.upstream.judge(&m.req, actions)
	allows := j.Enforced().Verdict == firewall.Allow
	if allows {
		m.allowed = j.views
	}
	return allows
}

func (m *means) Body() (*io.SectionReader, error) { return m.body.unpacked() }

func (p *Policy) mayAllow(r *protocols.Request) bool { return p.Judge(r).Verdict != firewall.Deny }

// Ask takes a question through the part of the pipeline that follows the verdict. Its answer goes to no guest.
func (m *means) Ask(ctx context.Context, question *protocols.Request) (*http.Response, error) {
	q, scheme, what := *question, "https", firewall.Dial{To: question.To}
	if q.Header = q.Header.Clone(); q.To == m.req.To {
		q.Host, scheme, what.Actions, what.Approved = m.req.Host, m.scheme(), m.allowed, m.consent.rules
		for _, name := range []string{"Authorization", "User-Agent"} {
			if values := m.req.Header[name]; values != nil {
				q.Header[name] = slices.Clone(values)
			}
		}
	}
	if what.Actions == nil {
		j := m.upstream.Judge(&q)
		if what.Actions = j.views; j.Verdict != firewall.Allow {
			return nil, fmt.Errorf("the policy does not let verbot ask %s", q.To.Host)
		}
	}
	out, err := http.NewRequestWithContext(context.WithValue(ctx, dialKey{}, what), q.Method, "", bytes.NewReader(q.Body))
	if err != nil {
		return nil, err
	}
	out.URL, out.Header = &url.URL{Scheme: scheme, Host: q.To.String(), Opaque: q.Path, RawQuery: q.Query}, q.Header
	out.Host = cmp.Or(q.Host, q.To.Host)
	m.upstream.viaParent(out, &q)
	plan, err := m.upstream.Credentials.Plan(&q, swap.Setting{Encrypted: scheme == "https", Digest: func(bool) (string, error) { return "", nil }})
	if plan != nil {
		if err = m.approveUse(plan, &q); err == nil {
			err = plan.Apply(ctx, out)
		}
	}
	if err = cmp.Or(err, m.proxy.gate(ctx)); err != nil {
		return nil, err
	}
	resp, err := m.upstream.pool(negotiated, what, nil).RoundTrip(out)
	if err != nil {
		return nil, errors.New(faultOf(err)) // which a decoder may show to the guest
	}
	body := &stack{closers: []io.Closer{resp.Body}}
	body.Reader = &lazyDecoder{unpack: m.unpack, src: resp.Body, codings: codingsOf(resp.Header), owner: body}
	resp.Body = body
	return resp, nil
}

// inspect lets a decoder prove something milder, where the policy refuses what it has assumed.
func (x *exchange) inspect() error {
	j := x.judgement
	inspector, can := j.decoder.(protocols.Inspector)
	if !can || j.Enforced().Verdict == firewall.Allow || !slices.ContainsFunc(j.Actions, func(a protocols.Action) bool { return a.Assumed }) {
		return nil
	}
	proven, err := inspector.Inspect(x.ctx, &x.req, &means{exchange: x})
	if proven != nil {
		x.judgement = x.upstream.judge(&x.req, proven)
	}
	return err
}

// screen lets the decoders check what an allowed request would fetch.
func (x *exchange) screen() (err error) {
	for i, a := range x.judgement.Actions {
		screener, can := x.upstream.Decoders[a.Protocol].(protocols.Screener)
		if can && (i == 0 || x.judgement.Actions[i-1].Protocol != a.Protocol) && err == nil && x.filter == nil {
			x.filter, err = screener.Screen(x.ctx, &x.req, &means{x, x.judgement.views})
		}
	}
	return objected(err)
}

func objected(err error) error {
	if objection, ok := errors.AsType[*protocols.Objection](err); ok {
		return refuse(objection.By, objection.Reason)
	}
	return err
}
