package workspace

import (
	"fmt"
	"sync"
	"sync/atomic"

	"verbot/internal/policy"
	"verbot/internal/trace"
)

// A tracer writes a workspace's trace, and tells the user when it cannot.
type tracer struct {
	path, workspace string
	current         *atomic.Pointer[activePolicy]
	scrub           func(string) string
	user            reporter

	mu     sync.Mutex
	writer *trace.Writer // nil until a policy wants a trace
	failed bool          // the latest write failed
}

// open opens the trace if a policy wants one. If it is open already, it only takes the policy's size limit.
func (t *tracer) open(p *policy.Policy) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case p.TraceOff:
	case t.writer != nil:
		t.writer.SetLimit(p.TraceSize)
	default:
		w, err := trace.Open(t.path, t.workspace, p.TraceSize)
		if err != nil {
			return fmt.Errorf("the trace cannot be written: %w", err)
		}
		t.writer = w
	}
	return nil
}

func (t *tracer) isOpen() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.writer != nil
}

// discard closes a trace that was opened for a policy which is then rejected.
func (t *tracer) discard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writer != nil {
		_ = t.writer.Close() // nothing has been written to it
		t.writer = nil
	}
}

func (t *tracer) write(r *trace.Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current.Load().TraceOff {
		return nil
	}
	err := t.writer.Write(r)
	switch {
	case err != nil && !t.failed:
		t.user.warnf("the trace cannot be written, so it is missing records, and writes are refused: %v", err)
	case err == nil && t.failed:
		t.user.noticef("the trace is being written again; it has lost %s so far", trace.CountRecords(t.writer.Lost()))
	}
	t.failed = err != nil
	return err
}

// record writes a record under the current policy's hash.
func (t *tracer) record(r *trace.Record) {
	r.Policy = t.current.Load().Hash
	_ = t.write(r) // write tells the user of a failure
}

// event records something that is not about a request.
func (t *tracer) event(kind trace.Kind, message string) {
	t.record(&trace.Record{Kind: kind, Message: t.scrub(message)})
}

// finish tries once more to write the count of lost records into the trace. The file stays open, since a request
// that is being cut off now still has a record to write.
func (t *tracer) finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writer != nil {
		_ = t.writer.EndLoss() // the user gets the count from lossWarning
	}
}

// lossWarning says how many records the trace has lost since the workspace started. It is empty if there are none.
func (t *tracer) lossWarning() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writer == nil || t.writer.Lost() == 0 {
		return ""
	}
	return "verbot: warning: the trace has lost " + trace.CountRecords(t.writer.Lost()) + ", since it could not be written"
}
