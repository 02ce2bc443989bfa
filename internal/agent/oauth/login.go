package oauth

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"verbot/internal/host/filelock"
)

const (
	// changeTimeout bounds one change, which may ask a server and a keyring.
	changeTimeout = 90 * time.Second
	settlePoll    = 20 * time.Millisecond
	saveRetry     = 500 * time.Millisecond
)

// A Backend stores one record.
type Backend interface {
	// Load returns the zero Record if there is none.
	Load(ctx context.Context) (Record, error)
	// Save replaces the record in one step. Saving the zero Record removes it.
	Save(ctx context.Context, r Record) error
}

// A Login is a record that processes change one at a time.
type Login struct {
	lock    string
	backend Backend
}

// Load returns the record as it is now, without waiting for a change that is under way.
func (l Login) Load(ctx context.Context) (Record, error) { return l.backend.Load(ctx) }

// updatesInProgress is read-locked by each change that has begun, so that the process can wait for them all before it exits.
var updatesInProgress sync.RWMutex

// Update locks the record against all processes, loads it, calls change, and saves the result if it differs.
// The record that change gets has an Extra that is not nil. If change fails, nothing is saved.
//
// A change may spend a refresh token, so once it has begun it is carried through: the end of ctx only stops
// the wait for it. If the save fails, Update returns the error, but keeps the lock and goes on trying, so
// that the new tokens are not lost and nobody uses the spent ones.
func (l Login) Update(ctx context.Context, change func(context.Context, *Record) error) (Record, error) {
	lock, err := l.acquire(ctx)
	if err != nil {
		return Record{}, err
	}
	type result struct {
		record Record
		err    error
	}
	done := make(chan result, 1)
	detached := context.WithoutCancel(ctx)
	updatesInProgress.RLock()
	go func() {
		defer updatesInProgress.RUnlock()
		defer lock.Close()
		r, changed, err := l.apply(detached, change)
		if !changed {
			done <- result{r, err}
			return
		}
		if err := l.backend.Save(detached, r); err != nil {
			done <- result{err: fmt.Errorf("the tokens cannot be saved: %w", err)}
			for l.backend.Save(detached, r) != nil {
				time.Sleep(saveRetry)
			}
			return
		}
		done <- result{r, nil}
	}()
	select {
	case r := <-done:
		return r.record, r.err
	case <-ctx.Done():
		return Record{}, context.Cause(ctx)
	}
}

func (l Login) apply(ctx context.Context, change func(context.Context, *Record) error) (r Record, changed bool, err error) {
	defer func() {
		if v := recover(); v != nil { // change reads a server's response, on a goroutine that nothing else guards
			err = fmt.Errorf("verbot failed to renew the login (%v)", v)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	old, err := l.backend.Load(ctx)
	if err != nil {
		return Record{}, false, err
	}
	r = old.clone()
	if err := change(ctx, &r); err != nil {
		return Record{}, false, err
	}
	return r, !r.equal(old), nil
}

// Replace saves a record without reading the old one, which may be damaged. The zero Record removes it.
func (l Login) Replace(ctx context.Context, r Record) error {
	lock, err := l.acquire(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	return l.backend.Save(ctx, r)
}

// acquire takes the lock, which lasts until the file is closed.
func (l Login) acquire(ctx context.Context) (*os.File, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	lock, err := filelock.Lock(ctx, l.lock, nil)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("a verbot is still renewing or saving this login: %w", context.Cause(ctx))
	}
	return lock, err
}

// WaitForUpdates waits for the updates in progress, and reports whether all were saved in time. Call it before the process exits.
func WaitForUpdates(limit time.Duration) bool {
	for end := time.Now().Add(limit); !updatesInProgress.TryLock(); time.Sleep(settlePoll) {
		if time.Now().After(end) {
			return false
		}
	}
	updatesInProgress.Unlock()
	return true
}
