package protocols

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Acquire takes n from a semaphore until release is called or the context ends, so that a request which is
// abandoned keeps nothing. release may be called more than once.
func Acquire(ctx context.Context, from *semaphore.Weighted, n int64) (release func(), err error) {
	if n == 0 { // which would otherwise queue behind those who wait
		return func() {}, nil
	}
	if from.Acquire(ctx, n) != nil {
		return nil, context.Cause(ctx)
	}
	stop := context.AfterFunc(ctx, func() { from.Release(n) })
	return func() {
		if stop() {
			from.Release(n)
		}
	}, nil
}
