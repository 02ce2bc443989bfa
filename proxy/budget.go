package proxy

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// budgetWait is how long a body waits for room.
	budgetWait = 2 * time.Minute
	// arrivalWait is how long a body may take to arrive while others wait for what it holds.
	arrivalWait = 10 * time.Second
)

var (
	errNoRoom = refuse(byLimit, fmt.Sprintf("other requests have held all %d MiB of the room for bodies for %v; end some of them",
		maxBuffered>>20, budgetWait))
	errSlow = refuse(byLimit, fmt.Sprintf("its body had not arrived after %v, while others waited for the room that it held",
		arrivalWait))
)

// A budget is the room for bodies in memory.
type budget struct {
	*semaphore.Weighted
	waiting atomic.Int32
}

// take waits for room, and returns how much to release. A body no larger than the buffer that each
// stream has anyway takes none, so that large ones cannot hold it up.
func (b *budget) take(ctx context.Context, size int64) (taken int64, err error) {
	if size <= pieceSize {
		return 0, nil
	} else if b.TryAcquire(size) {
		return size, nil
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	ctx, cancel := context.WithTimeoutCause(ctx, budgetWait, errNoRoom)
	defer cancel()
	if b.Acquire(ctx, size) != nil {
		return 0, context.Cause(ctx)
	}
	return size, nil
}

// A deadliner is what the guest is read through.
type deadliner interface{ SetReadDeadline(time.Time) error }

// hurry interrupts the reading of a body that is slow to come, but only if others are short of room or of flows.
// arrived ends that, and returns errSlow if it has happened.
func (p *Proxy) hurry(guest deadliner) (arrived func() error) {
	var (
		mu    sync.Mutex
		timer *time.Timer
		over  bool
		err   error
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(arrivalWait, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case over:
		case p.buffered.waiting.Load() > 0 || p.flows.Load() >= maxFlows:
			err = cmp.Or(guest.SetReadDeadline(time.Unix(1, 0)), error(errSlow))
		default:
			timer.Reset(time.Second)
		}
	})
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		over = true
		timer.Stop()
		return err
	}
}

// reserve takes room for a message that is about to be read from a flow.
func (p *Proxy) reserve(ctx context.Context, f *flow, size int) (release func(), err error) {
	taken, err := p.buffered.take(ctx, int64(size))
	if taken == 0 {
		return func() {}, err
	}
	arrived := p.hurry(f)
	return sync.OnceFunc(func() {
		if arrived() != nil {
			_ = f.SetReadDeadline(time.Time{}) // it may have come in time, and then waited for the user
		}
		p.buffered.Release(taken)
	}), nil
}

// shedIdle closes the HTTP/1 connections that are between requests, which a client expects at any time.
func (p *Proxy) shedIdle() {
	p.server.SetKeepAlivesEnabled(false)
	p.server.SetKeepAlivesEnabled(true)
}
