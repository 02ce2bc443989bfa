package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// means are what an exchange lends a decoder.
type means struct {
	*exchange
	// allowed are the actions under which the request's own host may be asked.
	allowed []protocols.Action
}

func (m *means) Allows(actions []protocols.Action) bool {
	j := m.upstream.DecideProven(&m.req, actions)
	allows := j.Enforced().Verdict == firewall.Allow
	if allows {
		m.allowed = j.Views
	}
	return allows
}

// Denies goes by the current policy, since a stream may outlast the one that it started with.
func (m *means) Denies(actions []protocols.Action) bool {
	return m.proxy.current.Load().DecideProven(&m.req, actions).Verdict == firewall.Deny
}

func (m *means) Body() (*io.SectionReader, error) { return m.body.unpacked() }

func (p *Policy) mayAllow(r *protocols.Request) bool { return p.Decide(r).Verdict != firewall.Deny }

// Query takes a question through the part of the pipeline that follows the verdict. Its answer goes to no guest.
func (m *means) Query(ctx context.Context, question *protocols.Request) (*http.Response, error) {
	q, scheme, what := *question, "https", firewall.Dial{To: question.To}
	q.Header = q.Header.Clone()
	if q.To == m.req.To {
		q.Host, scheme, what.Actions, what.Approved = m.req.Host, m.scheme(), m.allowed, m.consent.rules
		for _, name := range []string{"Authorization", "User-Agent"} {
			if values := m.req.Header[name]; values != nil {
				q.Header[name] = slices.Clone(values)
			}
		}
	}
	if what.Actions == nil {
		j := m.upstream.Decide(&q)
		if j.Verdict != firewall.Allow {
			return nil, fmt.Errorf("the policy does not let verbot ask %s", q.To.Host)
		}
		what.Actions = j.Views
	}
	out, err := http.NewRequestWithContext(context.WithValue(ctx, dialKey{}, what), q.Method, "", bytes.NewReader(q.Body))
	if err != nil {
		return nil, err
	}
	out.URL, out.Header = &url.URL{Scheme: scheme, Host: q.To.String(), Opaque: q.Path, RawQuery: q.Query}, q.Header
	out.Host = cmp.Or(q.Host, q.To.Host)
	m.upstream.viaParent(out, &q)
	plan, err := m.upstream.Credentials.Plan(&q, swap.RequestInfo{
		Encrypted: scheme == "https", PathKey: m.pathKey(), Digest: func(bool) (string, error) { return "", nil },
	})
	if plan != nil {
		err = m.approveUse(plan, &q)
		if err == nil {
			err = plan.Apply(ctx, out)
		}
	}
	if err = cmp.Or(err, m.proxy.gate(ctx)); err != nil {
		return nil, err
	}
	var certificate *tls.Certificate
	if plan != nil {
		certificate = plan.Certificate()
	}
	resp, err := m.upstream.pool(negotiated, what, certificate).RoundTrip(out)
	if err != nil {
		return nil, errors.New(faultOf(err)) // which a decoder may show to the guest
	}
	unpackBody(resp, m.unpack)
	return resp, nil
}

// inspect lets a decoder prove something milder, where the policy refuses what it has assumed.
func (x *exchange) inspect() error {
	j := x.judgement
	inspector, can := j.Decoder.(protocols.Inspector)
	if !can || j.Enforced().Verdict == firewall.Allow ||
		!slices.ContainsFunc(j.Actions, func(a protocols.Action) bool { return a.Assumed }) {
		return nil
	}
	proven, err := inspector.Inspect(x.ctx, &x.req, &means{exchange: x})
	if proven != nil {
		x.judgement = x.upstream.DecideProven(&x.req, proven)
	}
	return err
}

// screen lets the decoders check what an allowed request would fetch.
func (x *exchange) screen() (err error) {
	actions := x.judgement.Actions
	for i, a := range actions {
		screener, can := x.upstream.Decoders.HTTP[a.Protocol].(protocols.Screener)
		if asked := i > 0 && actions[i-1].Protocol == a.Protocol; !can || asked {
			continue
		}
		x.filter, err = screener.Screen(x.ctx, &x.req, &means{x, x.judgement.Views})
		if err != nil || x.filter != nil {
			break
		}
	}
	return objected(err)
}

// objected turns a decoder's objection into a refusal, and leaves any other error as it is.
func objected(err error) error {
	if objection, ok := errors.AsType[*protocols.RefusalError](err); ok {
		return refuse(objection.By, objection.Reason)
	}
	return err
}
