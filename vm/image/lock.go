package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"verbot/internal/host/filelock"
	"verbot/internal/host/home"
)

const tempPrefix = ".tmp-"

// lock takes the store's lock, and returns a resolved, empty folder in it, which release deletes.
func (s Store) lock(ctx context.Context, progress *progressDisplay) (temp string, release func(), err error) {
	dir, err := filepath.Abs(s.Dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", nil, fmt.Errorf("the folder for images cannot be written: %w", err)
	}
	lock, err := filelock.Lock(ctx, filepath.Join(dir, ".lock"), func() {
		progress.step("Waiting for another verbot that is working on an image")
	})
	if err != nil {
		return "", nil, fmt.Errorf("the folder for images cannot be written: %w", err)
	}
	clearStale(dir)
	temp, err = os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return temp, func() {
		clearStale(dir)
		lock.Close()
	}, nil
}

// clearStale deletes the temporary folders. What cannot be deleted is in nobody's way, and is tried again.
func clearStale(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// publish writes a finished image's manifest, syncs its files, and only then renames it into the store.
func publish(from, store string, m manifest) error {
	if err := home.Save(filepath.Join(from, manifestFile), m); err != nil {
		return err
	}
	for _, name := range append([]string{manifestFile}, imageFiles...) {
		f, err := os.Open(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := errors.Join(f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return os.Rename(from, filepath.Join(store, m.id()))
}
