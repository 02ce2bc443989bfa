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
	// minRereadInterval keeps a guest that provokes failures from running a source's command without pause.
	minRereadInterval = time.Second
	expiryMargin      = 30 * time.Second
	// renewMargin is how long before its end a value that states one is replaced, unless it is short-lived.
	renewMargin = 2 * time.Minute
)

// A renewer is a Source that would go on returning a value until it is told that a server has refused it.
type renewer interface {
	Renew(ctx context.Context, refused Value) (Value, error)
}

// A cachedSecret holds the current value of one source. Many requests that need it share one read.
type cachedSecret struct {
	source Source
	// check says why a value cannot be used, or returns "".
	check func(Value) string
	// onRead is told of each read before any request can use its value.
	onRead func(Value, error)

	mu             sync.Mutex
	last           *Reading
	rejectedAt     time.Time // when a server last refused a value
	rejectedSecret Secret    // the value that a server last refused
	rejectedValue  *Value    // the same, until the next read
}

// A Reading is one read of a source, which may be under way.
type Reading struct {
	ready chan struct{} // closed once the fields below are set
	Value Value
	err   error
	// These have no monotonic clock, which stands still while a laptop sleeps.
	at, expires time.Time
}

// Wait returns once the read has ended.
func (r *Reading) Wait() { <-r.ready }

func (r *Reading) finished() bool {
	select {
	case <-r.ready:
		return true
	default:
		return false
	}
}

// Result returns the value, if it has been read without error by now. The reading may be nil.
func (r *Reading) Result() (Value, bool) {
	if r == nil || !r.finished() || r.err != nil {
		return Value{}, false
	}
	return r.Value, true
}

// Failed reports whether the reading, which may be nil, has failed by now.
func (r *Reading) Failed() bool { return r != nil && r.finished() && r.err != nil }

func (r *Reading) stale(ttl time.Duration) bool {
	now := time.Now()
	age := now.Sub(r.at)
	if ttl > 0 && age >= ttl {
		return true
	}
	expired := !r.expires.IsZero() && now.After(r.expires)
	return age >= minRereadInterval && (r.err != nil || expired)
}

// current returns the latest reading, which may be under way, and starts one if that is stale.
func (c *cachedSecret) current(ttl time.Duration) *Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil || c.last.finished() && c.last.stale(ttl) {
		c.last = &Reading{ready: make(chan struct{})}
		go c.read(c.last, c.rejectedValue)
		c.rejectedValue = nil
	}
	return c.last
}

func (c *cachedSecret) read(r *Reading, spent *Value) {
	defer close(r.ready)
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	r.Value, r.err = c.fetch(ctx, spent)
	if r.err == nil {
		if why := c.check(r.Value); why != "" {
			r.err = InvalidValueError(why)
		}
	}
	r.at = time.Now().Round(0)
	if end := r.Value.Expires.Round(0); !end.IsZero() {
		r.expires = end.Add(-min(renewMargin, end.Sub(r.at)/4))
	} else if end := expiryOf(r.Value.Secret.Reveal()); !end.IsZero() {
		r.expires = end.Add(-expiryMargin)
	}
	c.onRead(r.Value, r.err)
}

var errHung = fmt.Errorf("it gave no value within %v", readTimeout)

// fetch outlives a source that panics, and one that hangs whatever its context says, as a named pipe does.
func (c *cachedSecret) fetch(ctx context.Context, spent *Value) (Value, error) {
	done := make(chan Reading, 1)
	go func() {
		var r Reading
		defer func() {
			if v := recover(); v != nil {
				r.err = fmt.Errorf("verbot failed to read it (%v)", v)
			}
			done <- r
		}()
		if source, ok := c.source.(renewer); ok && spent != nil {
			r.Value, r.err = source.Renew(ctx, *spent)
		} else {
			r.Value, r.err = c.source.Read(ctx)
		}
	}()
	select {
	case r := <-done:
		if r.err == nil || ctx.Err() == nil {
			return r.Value, r.err
		}
	case <-ctx.Done():
	}
	return Value{}, errHung
}

// Read returns the current reading of a credential, once it has been read without error.
func (c *Issued) Read(ctx context.Context) (*Reading, error) {
	r := c.cache.current(c.TTL)
	select {
	case <-r.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if r.err != nil {
		return nil, NewSourceError(&c.Credential, r.err)
	}
	return r, nil
}

// Renew is for a reading that a server has refused. It reports whether the source has another value by now.
func (c *Issued) Renew(ctx context.Context, refused *Reading) bool {
	c.cache.reject(refused)
	r, err := c.Read(ctx)
	return err == nil && !r.Value.equal(refused.Value)
}

// reject records that a server refused a reading, so that the next use reads the source again.
func (c *cachedSecret) reject(r *Reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejectedSecret = r.Value.Secret
	switch {
	case c.last != r: // it has been read again since
	case time.Since(c.rejectedAt) >= minRereadInterval:
		c.last = nil
		c.rejectedAt = time.Now()
		c.rejectedValue = &r.Value
	default: // it counts as expired, and is used until minRereadInterval has passed
		r.expires = r.at
		c.rejectedValue = &r.Value
	}
}

func (c *cachedSecret) wasRefused(value string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rejectedSecret.Reveal() == value
}

// forget is for a source that is known to have changed.
func (c *cachedSecret) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = nil
}

// An InvalidValueError says why a source's value cannot be used. Its text is safe to show to the guest.
type InvalidValueError string

func (e InvalidValueError) Error() string { return string(e) }

// NewSourceError returns what the guest and the user are told of a source that has failed.
func NewSourceError(c *Credential, err error) *SourceError {
	if why, ok := errors.AsType[InvalidValueError](err); ok {
		return &SourceError{c.Name, "its value cannot be used: " + string(why), err}
	}
	if errors.Is(err, errHung) {
		return &SourceError{c.Name, errHung.Error() + "; " + c.Source.Advice(), err}
	}
	return &SourceError{c.Name, c.Source.Advice(), err}
}
