package workspace

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"verbot/firewall"
	"verbot/internal/host/hostpath"
	"verbot/internal/injection"
	"verbot/internal/injection/classifier"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/proxy"
)

// Injections returns the workspace's ledger of suspected prompt injections.
func (w *Workspace) Injections() injection.Ledger { return injection.Ledger{Dir: w.path("injections")} }

// A screener is a detector and the setting that names its model.
type screener struct {
	model    string
	detector *injection.Detector
}

// A screening is a workspace's detector, which keeps its scores from one policy to the next while its model stays the same.
type screening struct {
	screener
	// life ends the classifiers and their downloads.
	life context.Context
	end  context.CancelFunc
}

var injectionVerdicts = map[string]firewall.Verdict{"log": firewall.Allow, "ask": firewall.Ask, "block": firewall.Deny}

// prepare returns the screener of a policy, and leaves the one in force as it is. discard is for a policy that is not applied.
func (s *screening) prepare(h *host, p *policy.Policy, forProxy *proxy.Policy) (next screener, discard func(), err error) {
	next, discard = s.screener, func() {}
	if p.Injection.Mode == "" {
		return next, discard, nil
	}
	if next.detector == nil || next.model != p.Injection.Model {
		if s.life == nil {
			s.life, s.end = context.WithCancel(context.Background())
		}
		life, end := context.WithCancel(s.life)
		classify, err := h.classifier(life, p)
		if err != nil {
			end()
			return screener{}, nil, fmt.Errorf("set injection-model: %w", err)
		}
		ledger := h.Injections()
		ledger.Redact = func(text string) string { return h.current.Load().credentials.Redact(text) }
		next, discard = screener{p.Injection.Model, injection.New(ledger, classify)}, end
		// Requests under this policy may still need its classifier after a reload.
		runtime.AddCleanup(next.detector, func(end context.CancelFunc) { end() }, end)
	}
	forProxy.Screening = &proxy.Screening{Screen: next.detector.Screen, Verdict: injectionVerdicts[p.Injection.Mode]}
	for _, decoder := range forProxy.Decoders.HTTP {
		if finder, ok := decoder.(protocols.ToolResultFinder); ok {
			forProxy.Screening.Finder = finder
		}
	}
	return next, discard, nil
}

// classifier returns nil if the heuristic is to work alone.
func (h *host) classifier(life context.Context, p *policy.Policy) (injection.Classify, error) {
	switch p.Injection.Model {
	case policy.NoModel:
		return nil, nil
	case "":
		return h.download(life, p), nil
	}
	return openClassifier(life, p.Injection.Model, p)
}

// openClassifier returns the model in a folder, which is closed when life ends.
func openClassifier(life context.Context, dir string, p *policy.Policy) (injection.Classify, error) {
	c, err := classifier.Open(dir, p.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, func() { c.Close() })
	return func(ctx context.Context, text string) (float64, int, int, error) {
		r, err := c.Score(ctx, text)
		return r.Score, r.Start, r.End, err
	}, nil
}

// download fetches the default model while the workspace starts, and the first span waits for that.
// The policy has not named a model, so where none can be had, the heuristic works alone and the user is told.
func (h *host) download(life context.Context, p *policy.Policy) injection.Classify {
	const alone = "warning: set injection has only its heuristic, and no classifier: %v; set injection-model off says that this is meant"
	dir, ready := classifier.DefaultDir(h.Dirs), make(chan struct{})
	err := classifier.CheckRuntime(dir, p.Host)
	if err != nil && !hostpath.Exists(dir) {
		h.say(alone, err)
		return nil
	}
	var open func() (injection.Classify, error)
	go func() {
		defer close(ready)
		err := classifier.Fetch(life, &http.Client{Transport: p.Transport()}, classifier.DefaultSource(), dir, &progress{say: h.say})
		if err == nil {
			open = sync.OnceValues(func() (injection.Classify, error) { return openClassifier(life, dir, p) })
		} else if life.Err() == nil {
			h.say(alone, err)
		}
	}()
	return func(ctx context.Context, text string) (float64, int, int, error) {
		select {
		case <-ready:
		case <-ctx.Done():
			return 0, 0, 0, ctx.Err()
		}
		if open == nil {
			return 0, 0, 0, nil
		}
		classify, err := open()
		if err != nil {
			return 0, 0, 0, err
		}
		return classify(ctx, text)
	}
}

func (s *screening) close() {
	if s.end != nil {
		s.end()
	}
}

// A progress passes a download's display on as a notice now and then, since the terminal is the guest's.
type progress struct {
	say  func(string, ...any)
	last time.Time
}

func (p *progress) Write(display []byte) (int, error) {
	line := strings.TrimSpace(string(display))
	if line != "" && time.Since(p.last) > 10*time.Second {
		p.last = time.Now()
		p.say("%s", line)
	}
	return len(display), nil
}
