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

	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/protocols"
)

// An errorResponse is verbot's own, to a request that was refused or got no response from the server.
type errorResponse struct {
	w      http.ResponseWriter
	req    *guestRequest
	status int
	body   []byte
}

// newErrorResponse returns the response in the form that the request's client prints. It sets the header on w.
func newErrorResponse(w http.ResponseWriter, auth *authorizer, err error) *errorResponse {
	req := auth.req
	if auth.judgement.Actions == nil {
		auth.judgement = auth.policy.Decide(&req.Request) // for the request's name and the form of the response
	}
	h := w.Header()
	why := protocols.Refusal{Status: http.StatusBadGateway, Actions: auth.judgement.Actions}
	lines := []string{"verbot: " + describeUpstreamError(err, req.To)}
	if refusal, ok := errors.AsType[*judge.Refusal](err); ok {
		lines = auth.policy.Advice(refusal, auth.forOffer())
		why.Status = http.StatusForbidden
		why.Action = refusal.Action
		h.Set(ruleHeader, text.ASCII(refusal.By))
		if req.raw.ProtoMajor == 1 && req.raw.ProtoMinor == 1 {
			req.flow.reason.Store(new(text.ASCII(strings.Join(lines, "; "))))
		}
	}
	why.Message = strings.Join(lines, "; ")
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")

	e := &errorResponse{w: w, req: req, status: why.Status, body: []byte(strings.Join(lines, "\n") + "\n")}
	if decoder := auth.judgement.Decoder; decoder != nil {
		e.formatWith(decoder, why)
	} else if !e.formatUndecoded(auth.policy.Policy, why) {
		e.formatForKnownClients(why)
	}
	return e
}

func (e *errorResponse) formatWith(decoder protocols.HTTPDecoder, why protocols.Refusal) {
	defer recoverPanic(new(error)) // the plain text then stands
	e.status, e.body = decoder.Refuse(&e.req.Request, why, e.w.Header())
}

// formatUndecoded refuses a request that no decoder has read in the protocol that it seems to speak, if the clients of that
// protocol would hide an error's body. Its decoder then reports with the status 200, as git's does for a push.
func (e *errorResponse) formatUndecoded(policy *Policy, why protocols.Refusal) (ok bool) {
	if why.IsUpstreamError() || policy.Offers == nil {
		return false
	}
	why.Actions = policy.Offers.Decode(&e.req.Request)
	why.Action = nil
	if len(why.Actions) == 0 {
		return false
	}
	defer recoverPanic(new(error)) // the plain text then stands
	h := http.Header{}
	status, body := policy.Decoders.HTTP[why.Actions[0].Protocol].Refuse(&e.req.Request, why, h)
	if status != http.StatusOK {
		return false
	}
	maps.Copy(e.w.Header(), h)
	e.status, e.body = status, body
	return true
}

// formatForKnownClients is for those that would not print plain text.
func (e *errorResponse) formatForKnownClients(why protocols.Refusal) {
	h := e.w.Header()
	switch {
	case isGRPC(e.req.Header):
		status := "7" // PERMISSION_DENIED
		if why.IsUpstreamError() {
			status = "14" // UNAVAILABLE
		}
		e.body = nil
		h.Set("Content-Type", "application/grpc")
		h.Set("Grpc-Status", status)
		h.Set("Grpc-Message", strings.ReplaceAll(text.ASCII(why.Message), "%", "%25"))
	case e.req.Header["Npm-Command"] != nil: // npm prints nothing of a body but this field
		e.body, _ = json.Marshal(map[string]string{"error": why.Message})
		h.Set("Content-Type", "application/json")
	}
}

// write sends the response, and deals with what is left of the request's body.
func (e *errorResponse) write(request *requestBody) {
	if e.status != http.StatusForbidden {
		e.req.flow.reason.Store(nil) // or it would go to the next 403 on this connection
	}
	if e.status == http.StatusOK { // a client reads that only once it has sent all
		request.discard()
	}
	h := e.w.Header()
	h.Set("Content-Length", strconv.Itoa(len(e.body)))
	stillSending := !request.ended.Load()
	if e.req.raw.ProtoMajor == 1 && stillSending || e.req.flow.excess {
		h.Set("Connection", "close")
	}
	e.w.WriteHeader(e.status)
	_, _ = e.w.Write(e.body) // a guest that has gone needs no response
	if stillSending && e.body != nil {
		e.drain(request)
	}
}

// drain gives a client that is still sending the time to read its response. Many send all of a body first.
func (e *errorResponse) drain(request *requestBody) {
	control := http.NewResponseController(e.w)
	if err := cmp.Or(control.Flush(), control.SetReadDeadline(time.Now().Add(5*time.Second))); err != nil {
		return
	}
	switch {
	case e.req.raw.ProtoMajor == 2: // returning resets the stream, and curl then drops the body that it was sent
		select {
		case <-e.req.raw.Context().Done():
		case <-time.After(250 * time.Millisecond):
		}
	case request.head != nil:
		_, _ = io.Copy(io.Discard, e.req.raw.Body)
	}
}
