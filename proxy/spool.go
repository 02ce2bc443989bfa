package proxy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/semaphore"
)

const (
	// These bound what is on disk: one body, and all of them at once.
	maxSpool   int64 = 4 << 30
	maxSpooled int64 = 16 << 30
	// maxGrowth keeps a small request from filling the disk. What is stored is a pack, which is compressed already.
	maxGrowth = 8
)

var (
	errSpool    = errors.New("a body could not be stored on the host")
	errOversize = fmt.Errorf("it is over the limit of %d GiB", maxSpool>>30)
	errNoDisk   = fmt.Errorf("a body has to be stored, and those under way have reached the limit of %d GiB in all; "+
		"try again when some have ended", maxSpooled>>30)

	errBomb = refuse(byLimit, fmt.Sprintf("the request's body decompresses to more than the limit of %d MiB and %d times its size",
		maxBody>>20, maxGrowth))
	errTooLong = refuse(byLimit, fmt.Sprintf("the request's body has to be stored, and is larger than the limit of %d GiB", maxSpool>>30))
)

// spool copies a body to memory, or to a nameless file that closes with it. The error is errNoDisk, errOversize,
// one that wraps errSpool, or the body's own.
func spool(disk *semaphore.Weighted, body *readerStack, length int64) (*io.SectionReader, error) {
	if 0 <= length && length <= maxHead {
		data, err := io.ReadAll(body)
		return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
	}
	f, err := os.CreateTemp("", "verbot-")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSpool, err)
	}
	file := &spoolFile{file: f, quota: disk}
	body.closers = append(body.closers, file)
	if err := os.Remove(f.Name()); err != nil {
		return nil, fmt.Errorf("%w: %w", errSpool, err)
	}
	n, err := io.Copy(file, io.LimitReader(body, maxSpool+1))
	if n > maxSpool {
		err = errOversize
	}
	return io.NewSectionReader(f, 0, n), err
}

// A spoolFile takes from the disk quota as it grows. It never waits for any, since several that each hold some would wait for each other.
type spoolFile struct {
	file  *os.File
	quota *semaphore.Weighted
	taken int64
}

func (f *spoolFile) Write(p []byte) (int, error) {
	if !f.quota.TryAcquire(int64(len(p))) {
		return 0, errNoDisk
	}
	f.taken += int64(len(p))
	n, err := f.file.Write(p)
	if err != nil {
		err = fmt.Errorf("%w: %w", errSpool, err)
	}
	return n, err
}

func (f *spoolFile) Close() error {
	err := f.file.Close()
	f.quota.Release(f.taken)
	f.taken = 0
	return err
}

// store reads the rest of the body past the tripwire, and returns all of it. A long one goes to disk.
func (b *requestBody) store() (*io.SectionReader, error) {
	switch {
	case b.spooled != nil:
		return io.NewSectionReader(b.spooled, 0, b.spooled.Size()), nil
	case b.complete:
		return io.NewSectionReader(bytes.NewReader(b.head), 0, int64(len(b.head))), nil
	case b.req.raw.ContentLength > maxSpool:
		return nil, errTooLong
	}
	b.checks.watchForOverride(b.head)
	spooled, err := b.toDisk(b)
	b.sent.Store(0) // none of what was read has been sent yet
	if err != nil {
		return nil, err
	}
	b.spooled, b.complete = spooled, true
	return b.store()
}

func (b *requestBody) toDisk(r io.Reader) (*io.SectionReader, error) {
	b.opened.Reader = r
	spooled, err := spool(b.proxy.spoolDisk, &b.opened, -1)
	switch {
	case err == nil, isRefusal(err), errors.Is(err, errSpool):
		return spooled, err
	case errors.Is(err, errOversize):
		return nil, errTooLong
	case errors.Is(err, errNoDisk):
		return nil, refuse(byLimit, errNoDisk.Error())
	case b.ctx.Err() != nil: // the request has been cut, and serveHTTP says why
		return nil, fmt.Errorf("%w: %w", errSpool, err)
	}
	return nil, errBadBody
}

// decompressed is store, with the Content-Encoding undone.
func (b *requestBody) decompressed() (*io.SectionReader, error) {
	stored, err := b.store()
	codings := codingsOf(b.req.Header)
	if err != nil || codings == nil {
		return stored, err
	}
	plain, err := b.decompress(stored, codings)
	if err != nil {
		return nil, errBadBody
	}
	defer plain.Close()
	bounded := &io.LimitedReader{R: plain, N: maxBody + maxGrowth*stored.Size() + 1}
	stored, err = b.toDisk(bounded)
	if bounded.N == 0 {
		return nil, errBomb
	}
	return stored, err
}

// digest returns the body's SHA-256, which a signature needs before the first byte is sent.
func (b *requestBody) digest(needed bool) (string, error) {
	if !needed && !b.complete {
		return "", nil
	}
	sum := sha256.New()
	stored, err := b.store()
	if err == nil {
		_, err = io.Copy(sum, stored)
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}
