package protocols

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestAcquireReleasesOnceAndWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := semaphore.NewWeighted(1)
		first, giveUp := context.WithCancel(t.Context())
		releaseFirst, _ := Acquire(first, slots, 1)
		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := Acquire(impatient, slots, 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a second slot gives %v", err)
		}
		giveUp()
		if _, err := Acquire(t.Context(), slots, 1); err != nil {
			t.Fatal(err)
		}
		releaseFirst()
		if slots.TryAcquire(1) {
			t.Error("a second release has freed another's slot")
		}
	})
}
