package proxy

import (
	"io"
	"net/http"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// A responseMasker has decoders take the secrets that they know of out of a response.
type responseMasker struct {
	*scope
	req  *guestRequest
	auth *authorizer
	mask protocols.Mask // nil if the response can hold none
}

// eachMasker calls use with each decoder that may know of secrets in the responses of the request's host: those that
// a rule names there, and at a host with a credential all others too.
func (m *responseMasker) eachMasker(use func(masker protocols.Masker, named bool)) {
	hasCredential := m.policy.Credentials.HasCredentialFor(m.req.To)
	for name, decoder := range m.policy.Decoders.HTTP {
		masker, ok := decoder.(protocols.Masker)
		if !ok {
			continue
		}
		named := slices.Contains(m.policy.Firewall.Decoders(m.req.To), name)
		if named || hasCredential {
			use(masker, named)
		}
	}
}

// bodyNeed returns how much of the request's body plan needs.
func (m *responseMasker) bodyNeed() (need protocols.BodyNeed) {
	m.eachMasker(func(masker protocols.Masker, _ bool) { need = max(need, masker.MaskNeeds(&m.req.Request)) })
	return need
}

// plan finds what has to be taken out of the response.
func (m *responseMasker) plan() (err error) {
	m.eachMasker(func(masker protocols.Masker, named bool) {
		if m.mask == nil && err == nil {
			m.mask, err = masker.Mask(&m.req.Request, named || m.policy.Credentials.HasCodeHostToken(m.req.To))
		}
	})
	if (m.mask != nil || err != nil) && m.grantsSecrets() {
		m.mask, err = nil, nil
	}
	return asRefusal(err)
}

// grantsSecrets reports whether the request has been let through as one for a secret by a rule of its own protocol, or
// by any rule that lists secret.
func (m *responseMasker) grantsSecrets() bool {
	j := m.auth.judgement
	asSecret := slices.Clone(j.Views)
	for i := range asSecret {
		if asSecret[i].Effect == protocols.Secret && j.Rule != nil && j.Rule.Protocol == asSecret[i].Protocol {
			return true
		}
		asSecret[i].Effect, asSecret[i].UnusualEffect, asSecret[i].Discovery = protocols.Secret, true, false
	}
	d := m.policy.Firewall.Decide(m.req.To, asSecret).Enforced()
	return d.Verdict == firewall.Allow && d.Rule != nil && slices.Contains(d.Rule.Effects, protocols.Secret)
}

// prepareRequest asks for a response that the mask can read. Only a request that can be sent again keeps its Range.
func (m *responseMasker) prepareRequest(h http.Header, canResend bool) {
	if m.mask == nil {
		return
	}
	if !canResend || !m.req.IsGetOrHead() {
		delete(h, "Range")
	}
	askForReadable(h)
}

// needsWhole reports whether a response is a range of what has to be masked. That is of no use, since a part of JSON
// names no member. The range of a file is fine, so that its download can still be resumed.
func (m *responseMasker) needsWhole(out *http.Request, resp *http.Response) bool {
	if m.mask == nil || out.Header["Range"] == nil || !protocols.HasByteRange(resp) {
		return false
	}
	return protocols.MediaType(resp.Header) == "multipart/byteranges" || m.mask.Apply(resp.Header.Clone(), swap.SealLink) != nil
}

// apply masks a response's header. It returns nil, or the function that masks its body.
func (m *responseMasker) apply(resp *http.Response) func(io.Reader) io.Reader {
	if m.mask == nil {
		return nil
	}
	change := m.mask.Apply(resp.Header, swap.SealLink)
	if !m.req.hasResponseBody(resp) || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	return change
}
