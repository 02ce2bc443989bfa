package proxy

import (
	"bytes"
	"io"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// overrideWindow is how much of a body's end is searched again with the next piece, so that no split hides a method override.
const overrideWindow = 128

// bodyChecks search a request's body, piece by piece, for what must not reach the server.
type bodyChecks struct {
	*scope
	req      *guestRequest
	tripwire *tripwire
	frames   *framing // nil unless the body is gRPC
	warned   bool     // see tripwire.checkBody

	// The authorizer sets these as it learns them.
	judged []protocols.Action
	plan   *swap.Plan

	// recent is the end of the body so far. It is nil unless another method would be judged differently.
	recent []byte
}

// checkPiece takes a piece that follows the head, and returns what may be forwarded.
func (c *bodyChecks) checkPiece(piece []byte, last bool) ([]byte, error) {
	if err := c.checkOverride(piece); err != nil {
		return nil, err
	}
	if err := c.checkCredentials(piece, last); err != nil {
		return nil, err
	}
	return c.checkPlaceholders(piece, last)
}

// checkPlaceholders passes a piece by the tripwire, and returns what may be forwarded.
func (c *bodyChecks) checkPlaceholders(piece []byte, last bool) ([]byte, error) {
	if !c.tripwire.isArmed() {
		return piece, nil
	}
	if last {
		if err := c.tripwire.checkHeader(c.req.raw.Trailer); err != nil {
			return nil, err
		}
	}
	endsMessage := c.frames != nil && c.frames.endsMessage(piece) || last
	return c.tripwire.checkBody(c.tripwire.search, piece, endsMessage, &c.warned)
}

// checkCompressed shows the tripwire and the later steps what the head holds, as far as it can be decompressed.
func (c *bodyChecks) checkCompressed(head []byte, complete bool, limit int) error {
	codings := codingsOf(c.req.Header)
	if codings == nil {
		return nil
	}
	c.req.Partial = true
	plain, err := c.decompress(bytes.NewReader(head), codings)
	if err != nil {
		return c.ctx.Err() // else it is no more readable to us than any other cipher that the guest might use
	}
	defer plain.Close()
	var tripped error
	search := c.policy.Credentials.Tripwire(c.req.To)
	c.req.Body = nil
	err = eachPiece(io.LimitReader(plain, maxBody+1), func(piece []byte, _ bool) error {
		if body := c.req.Body; len(body) <= limit {
			if size := len(body) + len(piece); size > cap(body) { // append's small steps would leave four times as much garbage
				body = append(make([]byte, 0, min(4*size, limit+pieceSize)), body...)
			}
			c.req.Body = append(body, piece...)
		}
		if search != nil {
			_, tripped = c.tripwire.checkBody(search, piece, false, &c.warned)
		}
		return tripped
	})
	c.req.Partial = !complete || err != nil || len(c.req.Body) > limit
	return tripped
}

// checkCredentials aborts a request whose body turns out to hold another account's credential.
func (c *bodyChecks) checkCredentials(piece []byte, last bool) error {
	if c.plan == nil {
		return nil
	}
	if err := c.plan.CheckBody(piece, last); err != nil {
		return c.abort(refuse(byCredential, err.Error()))
	}
	return nil
}

// watchForOverride has what follows the head searched for a method override, if one could change the verdict.
func (c *bodyChecks) watchForOverride(head []byte) {
	anyMethod := protocols.Action{Protocol: protocols.WebProtocol, Resource: c.judged[len(c.judged)-1].Resource}
	if c.policy.Firewall.Decide(c.req.To, append(slices.Clip(c.judged), anyMethod)).Verdict != firewall.Allow {
		c.recent = append([]byte{}, head[max(len(head)-overrideWindow, 0):]...)
	}
}

func (c *bodyChecks) checkOverride(piece []byte) error {
	if c.recent == nil {
		return nil
	}
	window := append(c.recent, piece...)
	if protocols.MayOverride(&c.req.Request, window) {
		const reason = "the body names another method after the request has begun to be forwarded; send that field first"
		return c.abort(refuse(byAmbiguity, reason))
	}
	c.recent = append(window[:0], window[max(len(window)-overrideWindow, 0):]...)
	return nil
}
