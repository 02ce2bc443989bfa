package vm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// removeMountPoints removes the links and empty files that were made in a guest's home as mount points. If left, they would look
// like a broken tool or an empty setting once the host no longer has the real file. Errors are harmless.
func removeMountPoints(l layout) {
	home, err := os.OpenRoot(l.HomeDir) // the guest's links cannot lead out of an os.Root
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
	mode := fs.FileMode(0o600)
	if bytes.HasPrefix(content, []byte("#!")) || bytes.HasPrefix(content, []byte("\x7fELF")) {
		mode = 0o700
	}
	f, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

// maxHomeFile bounds what a guest can make the host read.
const maxHomeFile = 16 << 20

func readHome(homeDir, name string) ([]byte, error) {
	home, err := os.OpenRoot(homeDir) // which holds even if a link is made after the checks
	if err != nil {
		return nil, err
	}
	defer home.Close()
	var path string
	for part := range strings.SplitSeq(name, "/") {
		path = filepath.Join(path, part)
		info, err := home.Lstat(path)
		switch {
		case err != nil:
			return nil, err
		case info.Mode()&fs.ModeSymlink != 0:
			return nil, fmt.Errorf("~/%s is a link", path)
		case path != name && !info.IsDir():
			return nil, fmt.Errorf("~/%s is not a folder", path)
		}
	}
	f, err := home.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("~/%s is not a plain file", name)
	}
	return readLimited(f, name)
}

func readLimited(r io.Reader, name string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxHomeFile+1))
	if len(content) > maxHomeFile {
		return nil, fmt.Errorf("~/%s is larger than the limit of %d MiB", name, maxHomeFile>>20)
	}
	return content, err
}

// removeHome also removes the folders that this leaves empty.
func removeHome(homeDir, name string) error {
	home, err := os.OpenRoot(homeDir)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := home.Remove(name); err != nil {
		return err
	}
	for dir := filepath.Dir(name); dir != "." && home.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}
