package workspace

import (
	"fmt"

	"verbot/internal/policy"
	"verbot/trace"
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

func (h *host) record(r *trace.Record) {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	if h.current.Load().TraceOff {
		return
	}
	err := h.trace.Write(r)
	if err != nil && !h.traceFailed {
		h.say("warning: the trace is missing records, since it cannot be written: %v", err)
	}
	h.traceFailed = err != nil
}

// event records something that is not about a request.
func (h *host) event(kind trace.Kind, message string) {
	h.record(&trace.Record{Kind: kind, Policy: h.current.Load().Hash, Message: h.vault.Scrub(message)})
}
