package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// checkPlaceholders is the tripwire. It reads the start of the body, or all of it for a decoder, and the later
// steps look at that too.
func (x *exchange) checkPlaceholders() error {
	x.tripwire = x.upstream.Credentials.Tripwire(x.req.To)
	if x.tripwire != nil {
		if trip := x.tripwire.CheckHead(&x.req, x.in.Host); trip != nil {
			return x.tripped(trip)
		}
		if trip := x.tripwire.CheckHeader(x.requestCase.asValues()); trip != nil {
			return x.tripped(trip)
		}
	}
	if x.in.ContentLength == 0 {
		return nil
	}
	need := max(x.upstream.need(&x.req), x.maskNeed())
	if need != protocols.NoBody && x.upstream.Firewall.Flow(x.req.To).Closed {
		need = protocols.NoBody
	}
	if need == protocols.WholeBody {
		return x.body.readWhole()
	}
	if need == protocols.BodyStart || x.upstream.Decide(&x.req).Verdict != firewall.Deny {
		return x.body.readHead()
	}
	// The request will be refused, and its body is only worth a look for the alarm. A client that waits for
	// leave to send it is not given that. net/http hides Expect in HTTP/2, where it goes with large bodies.
	if x.in.Header["Expect"] == nil && (x.in.ProtoMajor == 1 || x.in.ContentLength <= maxHead) {
		control := http.NewResponseController(x.w)
		_ = control.SetReadDeadline(time.Now().Add(headPatience)) // both versions of HTTP have deadlines
		if err := x.body.readHead(); !errors.Is(err, errBadBody) {
			return cmp.Or(err, control.SetReadDeadline(time.Time{}))
		}
	}
	return nil
}

// checkBody passes a piece of a body or message by the tripwire, and returns what may be forwarded.
// Agents print their environment, so a placeholder on its way to a model only earns one warning.
func (x *exchange) checkBody(wire *swap.Tripwire, piece []byte, last bool, warned *bool) ([]byte, error) {
	if *warned {
		return piece, nil
	}
	checked, trip := wire.Feed(piece, last)
	if x.upstream.isModel(x.req.To) {
		*warned = trip != nil
		if *warned {
			x.traceAlert("warning", trip)
		}
		return piece, nil
	}
	if trip != nil {
		return nil, x.tripped(trip)
	}
	return checked, nil
}

// tripped raises the alarm, and returns the refusal.
func (x *exchange) tripped(trip *swap.Trip) error {
	x.traceAlert("trip", trip)
	x.proxy.config.Tripped(trip)
	err := refuse(byTripwire, trip.Error())
	x.stream.cut(err)
	return err
}
