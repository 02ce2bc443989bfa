package proxy

import (
	"net/http"

	"verbot/protocols"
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
