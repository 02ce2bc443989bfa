package workspace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
)

// serveMonitor serves health checks and metrics until the listener is closed.
func (b *bareProxy) serveMonitor(l net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// A paused proxy stays ready: its refusals tell a client more than a closed port would.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if b.ready.Load() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = io.WriteString(w, b.metrics()) // the scraper may have gone
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	_ = server.Serve(l) // it returns only when the listener is closed
}

// trafficMetrics counts the proxy's records, whether or not there is a trace.
type trafficMetrics struct {
	mu             sync.Mutex
	requests       map[requestLabels]int64
	out, in, trips int64
}

// requestLabels hold only verbot's own fixed words, so a guest cannot add a time series or inject text.
type requestLabels struct{ protocol, verdict string }

func (t *trafficMetrics) add(r *trace.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := requestLabels{protocols.WebProtocol, cmp.Or(r.Verdict, "none")}
	switch {
	case r.Alert != nil && r.Alert.Level == "trip":
		t.trips++
		return
	case r.Kind != trace.Request && r.Kind != trace.Firewall:
		return
	case len(r.Actions) > 0:
		o.protocol = r.Actions[0].Protocol
	case r.Kind == trace.Firewall:
		o.protocol = firewall.TCP
	}
	if r.Observed {
		o.verdict = "observed"
	}
	if t.requests == nil {
		t.requests = map[requestLabels]int64{}
	}
	t.requests[o]++
	t.out, t.in = t.out+r.BytesOut, t.in+r.BytesIn
}

// A metricsWriter builds metrics in Prometheus's text format.
type metricsWriter struct{ strings.Builder }

// samples are the values of one metric, by their labels in braces.
type samples map[string]int64

func (e *metricsWriter) add(name, help string, values samples) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(e, "# HELP verbot_%s %s\n# TYPE verbot_%[1]s %[3]s\n", name, help, kind)
	for _, labels := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(e, "verbot_%s%s %d\n", name, labels, values[labels])
	}
}

func (t *trafficMetrics) writeTo(e *metricsWriter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := samples{}
	for o, n := range t.requests {
		requests[fmt.Sprintf("{protocol=%q,verdict=%q}", o.protocol, o.verdict)] = n
	}
	e.add("requests_total", "Requests, statements and flows that have ended.", requests)
	e.add("bytes_total", "Bytes of those, out to servers and in from them.", samples{`{direction="out"}`: t.out, `{direction="in"}`: t.in})
	e.add("trips_total", "Placeholders that were on their way to the wrong host.", samples{"": t.trips})
}

func (b *bareProxy) metrics() string {
	var (
		e      metricsWriter
		paused int64
	)
	if b.pauser.status() == statePaused {
		paused = 1
	}
	approvals, _ := b.approver.queue.State()
	b.traffic.writeTo(&e)
	e.add("open_flows", "Connections from clients.", samples{"": b.proxy.Flows()})
	e.add("paused", "1 while traffic is held, until verbot resume.", samples{"": paused})
	e.add("questions_total", "Requests for approval.", samples{"": b.approver.questions.Load()})
	e.add("questions_waiting", "Questions and alerts that have no answer yet.", samples{"": int64(len(approvals.Questions))})
	e.add("policy_reloads_total", "Changes of the policy that were applied.", samples{"": b.reloader.reloads.Load()})
	e.add("policy_reload_failures_total", "Changes of the policy that were rejected.", samples{"": b.reloader.rejections.Load()})
	e.add("policy_info", "The hash of the policy in force, as in the trace.", samples{fmt.Sprintf("{hash=%q}", b.current.Load().Hash): 1})
	return e.String()
}
