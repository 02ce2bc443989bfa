package protocols

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATurnEndsOnceAndWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := make(Turns, 1)
		first, giveUp := context.WithCancel(t.Context())
		endFirst, _ := turns.Take(first)
		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := turns.Take(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a second turn gives %v", err)
		}
		giveUp()
		if _, err := turns.Take(t.Context()); err != nil {
			t.Fatal(err)
		}
		endFirst()
		if len(turns) != 1 {
			t.Error("a turn that was over has ended another's")
		}
	})
}
