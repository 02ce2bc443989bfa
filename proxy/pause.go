package proxy

import (
	"context"
	"time"
)

// A pause holds the guest's traffic. The guest's processes may be stopped as well, but that is not relied on.
type pause struct {
	over     chan struct{}
	deadline time.Time
}

// Pause holds all that the guest sends until Resume. Once patience has run out, it is refused instead;
// with no patience given, it waits for ever.
func (p *Proxy) Pause(patience time.Duration) {
	next := &pause{over: make(chan struct{})}
	if patience > 0 {
		next.deadline = time.Now().Add(patience)
	}
	p.pause.CompareAndSwap(nil, next)
}

// Resume ends a pause.
func (p *Proxy) Resume() {
	if old := p.pause.Swap(nil); old != nil {
		close(old.over)
	}
}

// gate returns when the workspace is not paused.
func (p *Proxy) gate(ctx context.Context) error {
	for current := p.pause.Load(); current != nil; current = p.pause.Load() {
		var expired <-chan time.Time
		if !current.deadline.IsZero() {
			expired = time.After(time.Until(current.deadline))
		}
		select {
		case <-current.over:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-expired:
			return refuse(byPause, "the workspace is paused until the user runs verbot resume")
		}
	}
	return nil
}
