package proxy

import (
	"net/http"

	"verbot/protocols"
	"verbot/swap"
)

// noteDelegations remembers the requests that a server has signed for the guest, so that they are not taken for a stranger's.
func (x *exchange) noteDelegations(resp *http.Response) error {
	delegator, ok := x.judgement.Decoder.(protocols.Delegator)
	if !ok || resp.StatusCode != http.StatusOK || !x.upstream.Credentials.AcceptsDelegations() {
		return nil
	}
	find := delegator.Delegations(&x.req)
	if find == nil {
		return nil
	}
	return x.filterWhole(resp, func(body []byte) ([]byte, error) {
		x.upstream.Credentials.Delegate(find(body))
		return body, nil
	})
}

// judged returns what the check of the request's signature needs to know of its judgement.
func (x *exchange) judged() swap.Judged {
	rule := x.judgement.Rule
	return swap.Judged{Actions: x.judgement.Actions, ByDecoder: rule != nil && x.upstream.Decoders.HTTP[rule.Protocol] != nil}
}
