package workspace

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verbot/firewall"
	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/injection"
	"verbot/internal/injection/classifier"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/proxy"
)

// Injections returns the workspace's ledger of suspected prompt injections.
func (w *Workspace) Injections() injection.Ledger { return injection.Ledger{Dir: w.path("injections")} }

// A modelDetector is a detector and the setting that names its model.
type modelDetector struct {
	model    string
	detector *injection.Detector
}

// A screening manages a workspace's injection detector. The detector and its scores outlive a reload unless the model changes.
type screening struct {
	current modelDetector
	dirs    home.Dirs
	ledger  injection.Ledger
	user    reporter
	// cancel stops all classifiers and their downloads, which run under ctx.
	ctx    context.Context
	cancel context.CancelFunc
}

func newScreening(w *Workspace, current *atomic.Pointer[activePolicy], user reporter) *screening {
	s := &screening{dirs: w.Dirs, ledger: w.Injections(), user: user}
	s.ledger.Redact = func(text string) string { return current.Load().credentials.Redact(text) }
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

var injectionVerdicts = map[string]firewall.Verdict{"log": firewall.Allow, "ask": firewall.Ask, "block": firewall.Deny}

// prepare returns the detector of a policy, and leaves the one in force as it is. discard is for a policy that is not applied.
func (s *screening) prepare(p *policy.Policy, forProxy *proxy.Policy) (next modelDetector, discard func(), err error) {
	next = s.current
	discard = func() {}
	if p.Injection.Mode == "" {
		return next, discard, nil
	}
	if next.detector == nil || next.model != p.Injection.Model {
		ctx, cancel := context.WithCancel(s.ctx)
		classify, err := s.classifier(ctx, p)
		if err != nil {
			cancel()
			return modelDetector{}, nil, fmt.Errorf("set injection-model: %w", err)
		}
		next = modelDetector{p.Injection.Model, injection.New(s.ledger, classify)}
		discard = cancel
		// Requests under this policy may still need its classifier after a reload.
		runtime.AddCleanup(next.detector, func(cancel context.CancelFunc) { cancel() }, cancel)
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
func (s *screening) classifier(ctx context.Context, p *policy.Policy) (injection.Classify, error) {
	switch p.Injection.Model {
	case policy.NoModel:
		return nil, nil
	case "":
		return s.download(ctx, p), nil
	}
	return openClassifier(ctx, p.Injection.Model, p)
}

// openClassifier returns the model in a folder, which is closed when ctx ends.
func openClassifier(ctx context.Context, dir string, p *policy.Policy) (injection.Classify, error) {
	c, err := classifier.Open(dir, p.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { c.Close() })
	return func(ctx context.Context, text string) (float64, int, int, error) {
		r, err := c.Score(ctx, text)
		return r.Score, r.Start, r.End, err
	}, nil
}

// download fetches the default model in the background, and the first text to classify waits for it. The policy names no model, so a
// failure is only a warning, and the heuristic is used alone.
func (s *screening) download(ctx context.Context, p *policy.Policy) injection.Classify {
	const heuristicOnly = "set injection has only its heuristic, and no classifier: %v; set injection-model off says that this is meant"
	dir := classifier.DefaultDir(s.dirs)
	ready := make(chan struct{})
	err := classifier.CheckRuntime(dir, p.Host)
	if err != nil && !hostpath.Exists(dir) {
		s.user.warnf(heuristicOnly, err)
		return nil
	}
	var open func() (injection.Classify, error)
	go func() {
		defer close(ready)
		err := classifier.Fetch(ctx, &http.Client{Transport: p.Transport()}, classifier.DefaultSource(), dir,
			&progressNotices{user: s.user})
		if err == nil {
			open = sync.OnceValues(func() (injection.Classify, error) { return openClassifier(ctx, dir, p) })
		} else if ctx.Err() == nil {
			s.user.warnf(heuristicOnly, err)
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

// progressNotices turns a download's progress bar into occasional notices, since the guest owns the terminal.
type progressNotices struct {
	user reporter
	last time.Time
}

func (p *progressNotices) Write(display []byte) (int, error) {
	line := strings.TrimSpace(string(display))
	if line != "" && time.Since(p.last) > 10*time.Second {
		p.last = time.Now()
		p.user.noticef("%s", line)
	}
	return len(display), nil
}
