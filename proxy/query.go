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

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/protocols"
	"verbot/swap"
)

// A decoderUpstream is the protocols.Upstream that a decoder gets for one request.
type decoderUpstream struct {
	*authorizer
	// allowed are the actions under which the request's own host may be queried.
	allowed []protocols.Action
}

func (u *decoderUpstream) Allows(actions []protocols.Action) bool {
	j := u.policy.DecideProven(&u.req.Request, actions)
	allows := j.Enforced().Verdict == firewall.Allow
	if allows {
		u.allowed = j.Views
	}
	return allows
}

// Denies goes by the current policy, since a stream may outlast the one that it started with.
func (u *decoderUpstream) Denies(actions []protocols.Action) bool {
	return u.proxy.current.Load().DecideProven(&u.req.Request, actions).Verdict == firewall.Deny
}

func (u *decoderUpstream) Body() (*io.SectionReader, error) { return u.body.decompressed() }

// Query takes a decoder's request through the part of the pipeline that follows the verdict. Its response goes to no guest.
func (u *decoderUpstream) Query(ctx context.Context, request *protocols.Request) (*http.Response, error) {
	query, scheme := u.complete(*request)
	dial, err := u.dialFor(query)
	if err != nil {
		return nil, err
	}
	out, err := http.NewRequestWithContext(ctx, query.Method, "", bytes.NewReader(query.Body))
	if err != nil {
		return nil, err
	}
	out.URL = &url.URL{Scheme: scheme, Host: query.To.String(), Opaque: query.Path, RawQuery: query.Query}
	out.Header = query.Header
	out.Host = cmp.Or(query.Host, query.To.Host)
	u.policy.viaParent(out, query)
	plan, err := u.applyCredentials(ctx, query, out)
	if err != nil {
		return nil, err
	}

	resp, err := u.sendUpstream(ctx, out, sendOptions{dial: dial, plan: plan, versions: negotiated})
	if refusal, ok := errors.AsType[*judge.Refusal](err); ok && refusal.By == byPause {
		return nil, err
	}
	if err != nil {
		return nil, errors.New(causeForGuest(err)) // which a decoder may show to the guest
	}
	decompressBody(resp, u.decompress)
	return resp, nil
}

// complete returns a copy of a query. One to the request's own host goes as the request does, and with its placeholder.
func (u *decoderUpstream) complete(query protocols.Request) (_ *protocols.Request, scheme string) {
	query.Header = query.Header.Clone()
	if query.To != u.req.To {
		return &query, "https"
	}
	query.Host = u.req.Host
	for _, name := range []string{"Authorization", "User-Agent"} {
		if values := u.req.Header[name]; values != nil {
			query.Header[name] = slices.Clone(values)
		}
	}
	return &query, u.req.scheme()
}

// dialFor returns what a query may connect for. Unless the request's verdict covers it, the policy has to allow the query itself.
func (u *decoderUpstream) dialFor(query *protocols.Request) (firewall.Dial, error) {
	dial := firewall.Dial{To: query.To}
	if query.To == u.req.To {
		dial.Actions = u.allowed
		dial.Approved = u.approvals.rules
	}
	if dial.Actions != nil {
		return dial, nil
	}
	j := u.policy.Decide(query)
	if j.Verdict != firewall.Allow {
		return dial, fmt.Errorf("the policy does not let verbot ask %s", query.To.Host)
	}
	dial.Actions = j.Views
	return dial, nil
}

// applyCredentials puts the real credentials on the outbound copy of a query, once the user has approved those that need it.
func (u *decoderUpstream) applyCredentials(ctx context.Context, query *protocols.Request, out *http.Request) (*swap.Plan, error) {
	noDigest := func(bool) (string, error) { return "", nil }
	info := swap.RequestInfo{Encrypted: out.URL.Scheme == "https", PathKey: u.req.pathKey, Digest: noDigest}
	plan, err := u.policy.Credentials.Plan(query, info)
	if plan == nil {
		return nil, err
	}
	if err := u.approveQuery(plan, query); err != nil {
		return nil, err
	}
	return plan, plan.Apply(ctx, out)
}
