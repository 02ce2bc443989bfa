package swap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A SourceError says that a credential could not be read. Its text is safe to show to the guest.
type SourceError struct {
	Credential, Advice string
	// Err is the cause, for the user's eyes only.
	Err error
}

func (e *SourceError) Error() string {
	return fmt.Sprintf("credential %s could not be read on the host; %s", e.Credential, e.Advice)
}

func (e *SourceError) Unwrap() error { return e.Err }

const (
	readTimeout = 2 * time.Minute // long enough to unlock a password manager
	// rereadGap keeps a guest that provokes failures from running a source's command without pause.
	rereadGap    = time.Second
	expiryMargin = 30 * time.Second
	// renewMargin is how long before its end a value that states one is replaced, unless it is short-lived.
	renewMargin = 2 * time.Minute
)

// A renewer is a Source that would go on returning a value until it is told that a server has refused it.
type renewer interface {
	Renew(ctx context.Context, refused Value) (Value, error)
}

// A cell holds the current value of one source. Many requests that need it share one read.
type cell struct {
	source Source
	// unfit says why a value cannot be used, or returns "".
	unfit func(Value) string
	// done is told of each read before any request can use its value.
	done func(Value, error)

	mu      sync.Mutex
	last    *reading
	refused time.Time // when a server last refused a value
	spurned Secret    // the value that a server last refused
	spent   *Value    // the same, until the next read
}

type reading struct {
	ready chan struct{} // closed once the fields below are set
	value Value
	err   error
	// These have no monotonic clock, which stands still while a laptop sleeps.
	at, expires time.Time
}

func (r *reading) finished() bool {
	select {
	case <-r.ready:
		return true
	default:
		return false
	}
}

// result returns the value, if it has been read without fault by now. The reading may be nil.
func (r *reading) result() (Value, bool) {
	if r == nil || !r.finished() || r.err != nil {
		return Value{}, false
	}
	return r.value, true
}

// failed reports whether the reading, which may be nil, has failed by now.
func (r *reading) failed() bool { return r != nil && r.finished() && r.err != nil }

func (r *reading) stale(ttl time.Duration) bool {
	now := time.Now()
	age := now.Sub(r.at)
	if ttl > 0 && age >= ttl {
		return true
	}
	expired := !r.expires.IsZero() && now.After(r.expires)
	return age >= rereadGap && (r.err != nil || expired)
}

// current returns the latest reading, which may be under way, and starts one if that is stale.
func (c *cell) current(ttl time.Duration) *reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil || c.last.finished() && c.last.stale(ttl) {
		c.last = &reading{ready: make(chan struct{})}
		go c.read(c.last, c.spent)
		c.spent = nil
	}
	return c.last
}

func (c *cell) read(r *reading, spent *Value) {
	defer close(r.ready)
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	r.value, r.err = c.fetch(ctx, spent)
	if r.err == nil {
		if why := c.unfit(r.value); why != "" {
			r.err = unfitError(why)
		}
	}
	r.at = time.Now().Round(0)
	if end := r.value.Expires.Round(0); !end.IsZero() {
		r.expires = end.Add(-min(renewMargin, end.Sub(r.at)/4))
	} else if end := expiryOf(r.value.Secret.Reveal()); !end.IsZero() {
		r.expires = end.Add(-expiryMargin)
	}
	c.done(r.value, r.err)
}

var errHung = fmt.Errorf("it gave no value within %v", readTimeout)

// fetch outlives a source that panics, and one that hangs whatever its context says, as a named pipe does.
func (c *cell) fetch(ctx context.Context, spent *Value) (Value, error) {
	done := make(chan reading, 1)
	go func() {
		var r reading
		defer func() {
			if v := recover(); v != nil {
				r.err = fmt.Errorf("verbot failed to read it (%v)", v)
			}
			done <- r
		}()
		if source, ok := c.source.(renewer); ok && spent != nil {
			r.value, r.err = source.Renew(ctx, *spent)
		} else {
			r.value, r.err = c.source.Read(ctx)
		}
	}()
	select {
	case r := <-done:
		if r.err == nil || ctx.Err() == nil {
			return r.value, r.err
		}
	case <-ctx.Done():
	}
	return Value{}, errHung
}

// await returns the current reading of a credential, once it has been read without fault.
func (c *issued) await(ctx context.Context) (*reading, error) {
	r := c.cell.current(c.TTL)
	select {
	case <-r.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if r.err != nil {
		return nil, sourceError(&c.Credential, r.err)
	}
	return r, nil
}

// renew is for a reading that a server has refused. It reports whether the source has another value by now.
func (c *issued) renew(ctx context.Context, refused *reading) bool {
	c.cell.reject(refused)
	r, err := c.await(ctx)
	return err == nil && !r.value.equal(refused.value)
}

// reject notes that a server refused a reading, so that the next use reads the source again.
func (c *cell) reject(r *reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spurned = r.value.Secret
	switch {
	case c.last != r: // it has been read again since
	case time.Since(c.refused) >= rereadGap:
		c.last, c.refused, c.spent = nil, time.Now(), &r.value
	default: // it counts as expired, and so lasts out the gap
		r.expires, c.spent = r.at, &r.value
	}
}

func (c *cell) wasRefused(value string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spurned.Reveal() == value
}

// forget is for a source that is known to have changed.
func (c *cell) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = nil
}

// An unfitError says why a source's value is no token. Its text is safe to show to the guest.
type unfitError string

func (e unfitError) Error() string { return string(e) }

func sourceError(c *Credential, err error) *SourceError {
	if why, ok := errors.AsType[unfitError](err); ok {
		return &SourceError{c.Name, "its value is no token: " + string(why), err}
	}
	if errors.Is(err, errHung) {
		return &SourceError{c.Name, errHung.Error() + "; " + c.Source.Advice(), err}
	}
	return &SourceError{c.Name, c.Source.Advice(), err}
}
