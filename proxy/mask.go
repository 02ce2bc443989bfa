package proxy

import (
	"net/http"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// eachMasker calls use with each decoder that may know of secrets in the responses of the request's host: those that
// a rule names there, and at a host with a credential all others too.
func (x *exchange) eachMasker(use func(masker protocols.Masker, named bool)) {
	hasCredential := x.upstream.Credentials.HasCredentialFor(x.req.To)
	for name, decoder := range x.upstream.Decoders.HTTP {
		masker, can := decoder.(protocols.Masker)
		if !can {
			continue
		}
		named := slices.Contains(x.upstream.Firewall.Decoders(x.req.To), name)
		if named || hasCredential {
			use(masker, named)
		}
	}
}

// maskNeed returns how much of the request's body planMask needs.
func (x *exchange) maskNeed() (need protocols.BodyNeed) {
	x.eachMasker(func(masker protocols.Masker, _ bool) { need = max(need, masker.MaskNeeds(&x.req)) })
	return need
}

// planMask finds what has to be taken out of the response.
func (x *exchange) planMask() (err error) {
	x.eachMasker(func(masker protocols.Masker, named bool) {
		if x.mask == nil && err == nil {
			x.mask, err = masker.Mask(&x.req, named || x.upstream.Credentials.HasCodeHostToken(x.req.To))
		}
	})
	if (x.mask != nil || err != nil) && x.grantsSecrets() {
		x.mask, err = nil, nil
	}
	return objected(err)
}

// grantsSecrets reports whether the request has been let through as one for a secret by a rule of its own protocol, or
// by any rule that lists secret.
func (x *exchange) grantsSecrets() bool {
	j := x.judgement
	asSecret := slices.Clone(j.Views)
	for i := range asSecret {
		if asSecret[i].Effect == protocols.Secret && j.Rule != nil && j.Rule.Protocol == asSecret[i].Protocol {
			return true
		}
		asSecret[i].Effect, asSecret[i].UnusualEffect, asSecret[i].Discovery = protocols.Secret, true, false
	}
	d := x.upstream.Firewall.Decide(x.req.To, asSecret).Enforced()
	return d.Verdict == firewall.Allow && d.Rule != nil && slices.Contains(d.Rule.Effects, protocols.Secret)
}

// prepareMask asks for a response that the mask can read. Only a request that can be sent again keeps its Range.
func (x *exchange) prepareMask(h http.Header) {
	if x.mask == nil {
		return
	}
	if x.wantsWhole || !x.req.IsGetOrHead() || !x.body.complete {
		delete(h, "Range")
	}
	askForReadable(h)
}

// sendForMask is send, but asks again for the whole if it gets a range of what has to be masked, since a part of JSON
// names no member. So the download of a file can still be resumed.
func (x *exchange) sendForMask(out *http.Request) (*http.Response, error) {
	resp, err := x.send(out)
	if err != nil || x.mask == nil || out.Header["Range"] == nil || !protocols.HasByteRange(resp) {
		return resp, err
	}
	isOnePart := protocols.MediaType(resp.Header) != "multipart/byteranges"
	if isOnePart && x.mask.Apply(resp.Header.Clone(), swap.SealLink) == nil {
		return resp, nil
	}
	resp.Body.Close()
	x.wantsWhole = true
	out = x.outbound()
	if err := x.swap(out); err != nil {
		return nil, err
	}
	return x.send(out)
}

func (x *exchange) applyMask(resp *http.Response) {
	if x.mask == nil {
		return
	}
	change := x.mask.Apply(resp.Header, swap.SealLink)
	if change != nil && x.hasBody(resp) && resp.StatusCode != http.StatusSwitchingProtocols {
		x.filterStream(resp, change)
	}
}
