package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"verbot/internal/host/home"
)

// A Summary describes an image in the store.
type Summary struct {
	ID string `json:"id"`
	// Bytes is the disk space that it uses on the host.
	Bytes    int64    `json:"bytes"`
	Packages []string `json:"packages"`
}

// List returns the images, damaged ones too, so that they can be removed.
func (s Store) List() ([]Summary, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var list []Summary
	for _, entry := range entries {
		if !idPattern().MatchString(entry.Name()) {
			continue
		}
		dir := filepath.Join(s.Dir, entry.Name())
		m, _, _ := home.Load[manifest](filepath.Join(dir, manifestFile))
		summary := Summary{ID: entry.Name(), Packages: append([]string{}, m.Packages...)}
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if info, err := os.Stat(filepath.Join(dir, file.Name())); err == nil {
				summary.Bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		list = append(list, summary)
	}
	return list, nil
}

// Has returns an error unless the store has an image of that name.
func (s Store) Has(id string) error {
	_, err := os.Lstat(filepath.Join(s.Dir, id))
	if !idPattern().MatchString(id) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no image %q; see verbot image list", id)
	}
	return nil
}

// Remove deletes an image, unless one of the workspaces in a folder has a system disk made from it.
func (s Store) Remove(ctx context.Context, id, workspaces string) error {
	if err := s.Has(id); err != nil {
		return err
	}
	temp, release, err := s.lock(ctx, newDisplay(nil))
	if err != nil {
		return err
	}
	defer release()
	disks, err := fs.Glob(os.DirFS(workspaces), "*/system-"+id+".*")
	if err != nil {
		return err
	}
	for i := range disks {
		disks[i] = filepath.Dir(disks[i])
	}
	if users := slices.Compact(disks); len(users) > 0 {
		return fmt.Errorf("image %s is in use by %s; run verbot workspace reset NAME for each first", id, strings.Join(users, ", "))
	}
	return os.Rename(filepath.Join(s.Dir, id), filepath.Join(temp, id))
}
