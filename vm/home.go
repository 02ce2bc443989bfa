package vm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// tidyHome removes the links and the empty files that a guest's home was given for mounts to stand on. Left
// there, they would pass for a broken tool or an empty setting once the host no longer has the real one.
// What cannot be removed does no other harm.
func tidyHome(l layout) {
	home, err := os.OpenRoot(l.HomeDir) // which no link of the guest's leads out of
	if err != nil {
		return
	}
	defer home.Close()
	removeIfEmpty := func(path string) {
		if name, ok := strings.CutPrefix(path, l.Home+"/"); ok {
			if info, err := home.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
				_ = home.Remove(name)
			}
		}
	}
	for _, m := range l.Mounts {
		removeIfEmpty(m.Path)
	}
	for _, f := range l.Files {
		removeIfEmpty(f.Path)
	}
	for _, link := range l.Links {
		if name, ok := strings.CutPrefix(link.Path, l.Home+"/"); ok {
			if target, err := home.Readlink(name); err == nil && target == link.Target {
				_ = home.Remove(name)
			}
		}
	}
}

// writeHome follows no link of the guest's out of its home.
func writeHome(homeDir, name string, content []byte) error {
	home, err := os.OpenRoot(homeDir)
	if err != nil {
		return err
	}
	defer home.Close()
	var dir string
	for part := range strings.SplitSeq(filepath.Dir(name), "/") {
		dir = filepath.Join(dir, part)
		if info, err := home.Stat(dir); err != nil || !info.IsDir() {
			if err := errors.Join(home.RemoveAll(dir), home.Mkdir(dir, 0o700)); err != nil {
				return err
			}
		}
	}
	if err := home.RemoveAll(name); err != nil {
		return err
	}
	f, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}
