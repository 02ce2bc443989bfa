package auditlog

import (
	"cmp"
	"iter"

	"verbot/internal/trace"
	"verbot/protocols/spec"
)

// An audit log has an event for each stage of a request. The first has no body, and no stage but these two has another after it.
const stageReceived, stageStarted = "RequestReceived", "ResponseStarted"

const (
	// A request's first event waits for its body through so many later requests, or bytes of their bodies.
	maxWaiting, maxWaitingBytes = 4096, 32 << 20
	// maxRunning is how many requests are remembered whose last event is still to come.
	maxRunning = 1 << 16
)

// requestsOf yields one request for all the events of it, in the order of their first ones.
func requestsOf(events iter.Seq2[*event, error]) iter.Seq2[*spec.LoggedRequest, error] {
	return func(yield func(*spec.LoggedRequest, error) bool) {
		q := requestQueue{running: map[string]*queuedRequest{}}
		release := func(all bool) bool {
			for len(q.waiting) > 0 && (all || q.firstIsDue()) {
				if !yield(q.pop().request(), nil) {
					return false
				}
			}
			return true
		}
		for e, err := range events {
			if err == nil {
				q.add(e)
			}
			isLast := err != nil && !trace.IsSkipped(err)
			if !release(isLast) || err != nil && !yield(nil, err) {
				return
			}
		}
		release(true)
	}
}

// A requestQueue holds requests back until a later stage brings their bodies.
type requestQueue struct {
	waiting   []*queuedRequest
	bodyBytes int
	// running has the requests whose last event is still to come. When it is full it becomes older, and what was there is forgotten.
	running, older map[string]*queuedRequest
}

// A queuedRequest is one request. latest is nil once it has left the queue.
type queuedRequest struct{ latest *event }

func (q *requestQueue) add(e *event) {
	key := e.AuditID + " " + e.Verb + " " + e.RequestURI // clients may choose the id, so it is not enough
	request := cmp.Or(q.running[key], q.older[key])
	switch {
	case request == nil || e.Stage == stageReceived || e.AuditID == "":
		request = &queuedRequest{e}
		q.waiting = append(q.waiting, request)
		q.bodyBytes += len(e.RequestObject)
	case request.latest != nil:
		q.bodyBytes += len(e.RequestObject) - len(request.latest.RequestObject)
		request.latest = e
	}
	delete(q.older, key)
	if e.Stage != stageReceived && e.Stage != stageStarted {
		delete(q.running, key)
		return
	}
	q.running[key] = request
	if len(q.running) == maxRunning/2 {
		q.running, q.older = map[string]*queuedRequest{}, q.running
	}
}

func (q *requestQueue) firstIsDue() bool {
	return q.waiting[0].latest.Stage != stageReceived || len(q.waiting) > maxWaiting || q.bodyBytes > maxWaitingBytes
}

func (q *requestQueue) pop() *event {
	e := q.waiting[0].latest
	q.waiting[0].latest = nil
	q.waiting = q.waiting[1:]
	q.bodyBytes -= len(e.RequestObject)
	return e
}
