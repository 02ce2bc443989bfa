package image

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	blockSize = 4096
	maxExtent = 1 << 20
)

// CopySparse copies a file in one step, to one that only the user can read. Holes stay holes.
func CopySparse(to, from string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.CreateTemp(filepath.Dir(to), "."+filepath.Base(to)+".*")
	if err != nil {
		return err
	}
	// The size comes first: APFS fills the gap that a write past the end leaves.
	err = out.Truncate(info.Size())
	if err == nil {
		err = eachDataExtent(in, info.Size(), func(offset int64, data []byte) error {
			_, err := out.WriteAt(data, offset)
			return err
		})
	}
	err = errors.Join(err, out.Sync(), out.Close())
	if err == nil {
		err = os.Rename(out.Name(), to)
	}
	if err != nil {
		return errors.Join(err, os.Remove(out.Name()))
	}
	return nil
}

// eachDataExtent visits, in order, the parts of a file that are neither holes nor blocks of zeros.
func eachDataExtent(f *os.File, size int64, visit func(offset int64, data []byte) error) error {
	buffer := make([]byte, maxExtent)
	for offset := int64(0); offset < size; {
		end := size
		// A file system that cannot tell where its holes are is read whole.
		start, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			offset = start
			if hole, err := f.Seek(start, unix.SEEK_HOLE); err == nil && hole > start {
				end = hole
			}
		}
		data := buffer[:min(end-offset, maxExtent)]
		if _, err := f.ReadAt(data, offset); err != nil {
			return err
		}
		if err := skipZeros(offset, data, visit); err != nil {
			return err
		}
		offset += int64(len(data))
	}
	return nil
}

func skipZeros(offset int64, data []byte, visit func(offset int64, data []byte) error) error {
	var zeros [blockSize]byte
	for start := 0; start < len(data); {
		end := start
		for end < len(data) && !bytes.HasPrefix(zeros[:], data[end:min(end+blockSize, len(data))]) {
			end = min(end+blockSize, len(data))
		}
		if end > start {
			if err := visit(offset+int64(start), data[start:end]); err != nil {
				return err
			}
		}
		start = end + blockSize
	}
	return nil
}
