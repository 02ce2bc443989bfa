package filelock

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
)

func TestTakesTurns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "lock")
	first, err := Lock(t.Context(), path, func() { t.Error("it waits for a lock that is free") })
	if err != nil {
		t.Fatal(err)
	}

	ctx, giveUp := context.WithCancel(t.Context())
	if _, err := Lock(ctx, path, giveUp); !errors.Is(err, context.Canceled) {
		t.Fatalf("a lock that is held gives %v", err)
	}

	waits := 0
	second, err := Lock(t.Context(), path, func() {
		waits++
		first.Close()
	})
	if err != nil || waits != 1 {
		t.Fatalf("%v after %d waits", err, waits)
	}
	second.Close()
}
