package workspace

import (
	"fmt"

	"verbot/internal/policy"
	"verbot/internal/trace"
)

// openTrace opens the trace, if a policy wants one and it is not open yet.
func (h *host) openTrace(p *policy.Policy) error {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	switch {
	case p.TraceOff:
	case h.trace != nil:
		h.trace.SetLimit(p.TraceSize)
	default:
		w, err := trace.Open(h.Trace(), h.Name, p.TraceSize)
		if err != nil {
			return fmt.Errorf("the trace cannot be written: %w", err)
		}
		h.trace = w
	}
	return nil
}

// keep takes a record of the proxy's.
func (h *host) keep(r *trace.Record) error {
	h.front.traced(r)
	return h.write(r)
}

func (h *host) record(r *trace.Record) { _ = h.write(r) } // which tells the user of a failure

func (h *host) write(r *trace.Record) error {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	if h.current.Load().TraceOff {
		return nil
	}
	err := h.trace.Write(r)
	switch {
	case err != nil && !h.traceFailed:
		h.say("warning: the trace cannot be written, so it is missing records, and writes are refused: %v", err)
	case err == nil && h.traceFailed:
		h.say("the trace is being written again; it has lost %s so far", trace.CountRecords(h.trace.Lost()))
	}
	h.traceFailed = err != nil
	return err
}

// closeTrace has the trace say how many records it has lost, if it still cannot be written. The file stays open for
// the record of a request that is only now being cut off.
func (h *host) closeTrace() {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	if h.trace != nil {
		_ = h.trace.EndLoss() // the user gets the count from lossWarning
	}
}

// lossWarning says how many records the trace has lost since the workspace started. It is empty if there are none.
func (h *host) lossWarning() string {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	if h.trace == nil || h.trace.Lost() == 0 {
		return ""
	}
	return "verbot: warning: the trace has lost " + trace.CountRecords(h.trace.Lost()) + ", since it could not be written"
}

// event records something that is not about a request.
func (h *host) event(kind trace.Kind, message string) {
	h.record(&trace.Record{Kind: kind, Policy: h.current.Load().Hash, Message: h.vault.Scrub(message)})
}
