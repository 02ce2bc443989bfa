package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"verbot/internal/host/text"
)

// An Opener is os.OpenFile, or that of an os.Root.
type Opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// ReadRegular reads a regular file of up to limit bytes, which should be whole MiB. It does not block on a pipe that a guest may
// have put in the file's place. Its error does not name the file.
func ReadRegular(open Opener, path string, limit int64) ([]byte, error) {
	f, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

// ReadText is ReadRegular for a text, in whatever encoding the user has saved it.
func ReadText(open Opener, path string, limit int64) (string, error) {
	data, err := ReadRegular(open, path, limit)
	if err != nil {
		return "", err
	}
	return text.Decode(data)
}
