package protocols

import "context"

// Turns bounds how many requests at once may do something that takes much memory. Its capacity is that number.
type Turns chan struct{}

// Take waits for a turn. It lasts until end is called, or the context ends.
func (t Turns) Take(ctx context.Context) (end func(), err error) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	stop := context.AfterFunc(ctx, func() { <-t })
	return func() {
		if stop() {
			<-t
		}
	}, nil
}
