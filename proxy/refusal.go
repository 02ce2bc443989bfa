package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/protocols"
)

const ruleHeader = "Verbot-Rule"

// What stands in place of a rule when a built-in check refuses.
const (
	byAmbiguity  = "ambiguous-request"
	byBug        = "internal-error"
	byCredential = "credential"
	byInjection  = "injection"
	byLimit      = "limit"
	byPause      = "pause"
	byTrace      = "trace"
	byTripwire   = "tripwire"
)

func refuse(by, reason string) *judge.Refusal {
	return &judge.Refusal{Decision: firewall.Decision{Reason: reason}, By: by}
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*judge.Refusal](err)
	return is
}

// An answer is verbot's own, to a request that got no response. Its header has been set.
type answer struct {
	status int
	body   []byte
}

func (x *exchange) answer(err error) (a answer) {
	if x.judgement.Actions == nil {
		x.judgement = x.upstream.Decide(&x.req) // for the request's name and the form of the answer
	}
	h, why := x.w.Header(), protocols.Refusal{Status: http.StatusBadGateway, Actions: x.judgement.Actions}
	lines, grpcStatus := []string{"verbot: " + describeFault(err, x.req.To)}, "14" // UNAVAILABLE
	if r, refused := errors.AsType[*judge.Refusal](err); refused {
		lines, grpcStatus = x.upstream.Advice(r, x.refused()), "7" // PERMISSION_DENIED
		why.Status, why.Action = http.StatusForbidden, r.Action
		h.Set(ruleHeader, text.ASCII(r.By))
		if x.in.ProtoMajor == 1 && x.in.ProtoMinor == 1 {
			x.flow.reason.Store(new(text.ASCII(strings.Join(lines, "; "))))
		}
	}
	why.Message = strings.Join(lines, "; ")
	a = answer{why.Status, []byte(strings.Join(lines, "\n") + "\n")}
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if report, ok := x.reportUndecoded(why); ok {
		return report
	}
	switch {
	case x.judgement.Decoder != nil:
		defer rescue(new(error)) // the plain answer then stands
		a.status, a.body = x.judgement.Decoder.Refuse(&x.req, why, h)
	case isGRPC(x.in.Header):
		a.body = nil
		h.Set("Content-Type", "application/grpc")
		h.Set("Grpc-Status", grpcStatus)
		h.Set("Grpc-Message", strings.ReplaceAll(text.ASCII(why.Message), "%", "%25"))
	case x.in.Header["Npm-Command"] != nil: // npm prints nothing of a body but this field
		a.body, _ = json.Marshal(map[string]string{"error": why.Message})
		h.Set("Content-Type", "application/json")
	}
	return a
}

// reportUndecoded refuses a request that no decoder has read in the protocol that it seems to speak, if the clients of that
// protocol would hide an error's body. Its decoder then reports with the status 200, as git's does for a push.
func (x *exchange) reportUndecoded(why protocols.Refusal) (report answer, ok bool) {
	offers := x.upstream.Offers
	if x.judgement.Decoder != nil || why.IsFault() || offers == nil {
		return report, false
	}
	why.Actions, why.Action = offers.Decode(&x.req), nil
	if len(why.Actions) == 0 {
		return report, false
	}
	defer rescue(new(error)) // the plain answer then stands
	h := http.Header{}
	report.status, report.body = x.upstream.Decoders.HTTP[why.Actions[0].Protocol].Refuse(&x.req, why, h)
	if report.status != http.StatusOK {
		return report, false
	}
	maps.Copy(x.w.Header(), h)
	return report, true
}

func (x *exchange) fail(a answer) {
	h, body := x.w.Header(), a.body
	if a.status != http.StatusForbidden {
		x.flow.reason.Store(nil) // or it would go to the next 403 on this connection
	}
	if a.status == http.StatusOK { // a client reads that only once it has sent all
		x.body.discard()
	}
	h.Set("Content-Length", strconv.Itoa(len(body)))
	unread := !x.body.ended.Load() && body != nil
	if x.in.ProtoMajor == 1 && !x.body.ended.Load() || x.flow.excess {
		h.Set("Connection", "close")
	}
	x.w.WriteHeader(a.status)
	_, _ = x.w.Write(body) // a guest that has gone needs no answer
	if unread {
		x.drain()
	}
}

// drain gives a client that is still sending the time to read its answer. Many send all of a body first.
func (x *exchange) drain() {
	control := http.NewResponseController(x.w)
	switch {
	case cmp.Or(control.Flush(), control.SetReadDeadline(time.Now().Add(5*time.Second))) != nil:
	case x.in.ProtoMajor == 2: // returning resets the stream, and curl then drops the body that it was sent
		select {
		case <-x.in.Context().Done():
		case <-time.After(250 * time.Millisecond):
		}
	case x.body.head != nil:
		_, _ = io.Copy(io.Discard, x.in.Body)
	}
}
