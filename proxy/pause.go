package proxy

import (
	"context"
	"time"
)

// A pause holds the guest's traffic. The guest's processes may be stopped as well, but that is not relied on.
type pause struct {
	resumed  chan struct{}
	deadline time.Time
}

// Pause holds all that the guest sends until Resume. After the timeout, it is refused instead;
// with a timeout of zero, it waits for ever.
func (p *Proxy) Pause(timeout time.Duration) {
	next := &pause{resumed: make(chan struct{})}
	if timeout > 0 {
		next.deadline = time.Now().Add(timeout)
	}
	p.pause.CompareAndSwap(nil, next)
}

// Resume ends a pause.
func (p *Proxy) Resume() {
	if old := p.pause.Swap(nil); old != nil {
		close(old.resumed)
	}
}

// waitIfPaused returns when the workspace is not paused.
func (p *Proxy) waitIfPaused(ctx context.Context) error {
	for current := p.pause.Load(); current != nil; current = p.pause.Load() {
		var expired <-chan time.Time
		if !current.deadline.IsZero() {
			expired = time.After(time.Until(current.deadline))
		}
		select {
		case <-current.resumed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-expired:
			return refuse(byPause, "the workspace is paused until the user runs verbot resume")
		}
	}
	return nil
}
