package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"verbot/swap"
)

// exchangeTokens is send for a request to a token endpoint, which swap may answer itself, or see to its end
// after the guest has gone.
func (x *exchange) exchangeTokens(out *http.Request) (*http.Response, error) {
	resp, err := x.plan.Exchange(x.ctx, out, func(ctx context.Context, out *http.Request) (*http.Response, error) {
		defer func(own context.Context) { x.ctx = own }(x.ctx)
		x.ctx = ctx
		resp, err := x.roundTrip(out)
		if err != nil {
			return nil, err
		}
		// It does not wait for room: a refresh outlasts its request, or the new token would be lost.
		unpackBody(resp, decompress)
		return resp, nil
	})
	if reason, ok := errors.AsType[swap.GrantError](err); ok {
		return nil, refuse(byCredential, string(reason))
	}
	if errors.Is(err, swap.ErrBrowserChallenge) { // an agent may show only the status
		x.proxy.config.Warn(fmt.Sprintf("%s: %v", x.req.To.Host, swap.ErrBrowserChallenge))
	}
	return resp, err
}
