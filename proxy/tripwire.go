package proxy

import (
	"io"
	"net/http"

	"verbot/swap"
)

// A tripwire stops a request that holds the placeholder of another host's credential.
type tripwire struct {
	*scope
	req      *guestRequest
	recorder *recorder
	// search is set by checkHead, unless the guest holds no placeholder.
	search *swap.Tripwire
}

func (t *tripwire) isArmed() bool { return t.search != nil }

// checkHead searches all of the request but its body, which is searched as it is read.
func (t *tripwire) checkHead() error {
	t.search = t.policy.Credentials.Tripwire(t.req.To)
	if t.search == nil {
		return nil
	}
	if trip := t.search.CheckHead(&t.req.Request, t.req.Host); trip != nil {
		return t.raiseAlarm(trip)
	}
	return t.checkHeader(t.req.headerCase.asValues())
}

func (t *tripwire) checkHeader(h http.Header) error {
	if trip := t.search.CheckHeader(h); trip != nil {
		return t.raiseAlarm(trip)
	}
	return nil
}

// checkBody searches a piece of a body or message, and returns what may be forwarded.
// Agents print their environment, so a placeholder on its way to a model only earns one warning.
func (t *tripwire) checkBody(search *swap.Tripwire, piece []byte, last bool, warned *bool) ([]byte, error) {
	if *warned {
		return piece, nil
	}
	checked, trip := search.Feed(piece, last)
	if t.policy.isModel(t.req.To) {
		*warned = trip != nil
		if *warned {
			t.recorder.writeAlert("warning", trip)
		}
		return piece, nil
	}
	if trip != nil {
		return nil, t.raiseAlarm(trip)
	}
	return checked, nil
}

// raiseAlarm tells the user, stops the request, and returns the refusal.
func (t *tripwire) raiseAlarm(trip *swap.Trip) error {
	t.recorder.writeAlert("trip", trip)
	t.proxy.config.Tripped(trip)
	return t.abort(refuse(byTripwire, trip.Error()))
}

// checkFrames returns the frames of a WebSocket, each once it has been checked.
func (t *tripwire) checkFrames(guest io.Reader) io.Reader {
	data := t.policy.Credentials.Tripwire(t.req.To)
	control := t.policy.Credentials.Tripwire(t.req.To)
	warned := false
	return newFrameFilter(guest, func(payload []byte, isControl, last bool) ([]byte, error) {
		if isControl {
			return t.checkBody(control, payload, true, &warned)
		}
		return t.checkBody(data, payload, last, &warned)
	})
}
