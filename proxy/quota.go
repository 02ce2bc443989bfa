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
	// quotaTimeout is how long a body waits for memory.
	quotaTimeout = 2 * time.Minute
	// arrivalTimeout is how long a body may take to arrive while others wait for what it holds.
	arrivalTimeout = 10 * time.Second
)

var (
	errNoMemory = refuse(byLimit, fmt.Sprintf("other requests have held all %d MiB of the memory for bodies for %v; end some of them",
		maxBuffered>>20, quotaTimeout))
	errSlow = refuse(byLimit, fmt.Sprintf("its body had not arrived after %v, while others waited for the memory that it held",
		arrivalTimeout))
)

// A memoryQuota bounds the memory for bodies.
type memoryQuota struct {
	*semaphore.Weighted
	waiting atomic.Int32
	flows   *atomic.Int64 // the proxy's count of open connections
}

// reserve waits for memory, and returns how much to release. A body no larger than the buffer that each
// stream has anyway takes none, so that large ones cannot hold it up.
func (q *memoryQuota) reserve(ctx context.Context, size int64) (taken int64, err error) {
	if size <= pieceSize {
		return 0, nil
	}
	if q.TryAcquire(size) {
		return size, nil
	}
	q.waiting.Add(1)
	defer q.waiting.Add(-1)
	ctx, cancel := context.WithTimeoutCause(ctx, quotaTimeout, errNoMemory)
	defer cancel()
	if q.Acquire(ctx, size) != nil {
		return 0, context.Cause(ctx)
	}
	return size, nil
}

// A deadliner is what the guest is read through.
type deadliner interface{ SetReadDeadline(time.Time) error }

// interruptIfSlow interrupts the reading of a body that is slow to come, but only if others are short of memory or of flows.
// arrived ends that, and returns errSlow if it has happened.
func (q *memoryQuota) interruptIfSlow(guest deadliner) (arrived func() error) {
	var (
		mu    sync.Mutex
		timer *time.Timer
		over  bool
		err   error
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(arrivalTimeout, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case over:
		case q.waiting.Load() > 0 || q.flows.Load() >= maxFlows:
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

// reserveMessage takes memory for a message that is about to be read from a flow.
func (q *memoryQuota) reserveMessage(ctx context.Context, f *flow, size int) (release func(), err error) {
	taken, err := q.reserve(ctx, int64(size))
	if taken == 0 {
		return func() {}, err
	}
	arrived := q.interruptIfSlow(f)
	return sync.OnceFunc(func() {
		if arrived() != nil {
			_ = f.SetReadDeadline(time.Time{}) // it may have come in time, and then waited for the user
		}
		q.Release(taken)
	}), nil
}
