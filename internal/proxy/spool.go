package proxy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
)

// maxGrowth keeps a small request from filling the disk. What is stored is a pack, which is compressed already.
const maxGrowth = 8

var (
	errBomb    = refuse(byLimit, fmt.Sprintf("the request's body unpacks to more than the limit of %d MiB and %d times its size", maxBody>>20, maxGrowth))
	errSpool   = errors.New("a body could not be stored on the host")
	errTooLong = refuse(byLimit, fmt.Sprintf("the request's body has to be stored, and is larger than the limit of %d GiB", maxSpool>>30))
)

// store reads the rest of the body past the tripwire, and returns all of it. A long one goes to disk.
func (u *upload) store() (*io.SectionReader, error) {
	switch {
	case u.spooled != nil:
		return io.NewSectionReader(u.spooled, 0, u.spooled.Size()), nil
	case u.complete:
		return io.NewSectionReader(bytes.NewReader(u.head), 0, int64(len(u.head))), nil
	case u.x.in.ContentLength > maxSpool:
		return nil, errTooLong
	}
	u.watchOverride()
	spooled, err := u.toDisk(u)
	if u.sent.Store(0); err != nil {
		return nil, err
	}
	u.spooled, u.complete = spooled, true
	return u.store()
}

func (u *upload) toDisk(r io.Reader) (*io.SectionReader, error) {
	u.opened.Reader = r
	spooled, err := spool(&u.opened, -1)
	if errors.Is(err, errUnreadable) {
		return nil, errTooLong
	} else if err != nil && !errors.Is(err, errSpool) {
		err = fmt.Errorf("%w: %w", errSpool, err)
	}
	return spooled, err
}

// unpacked is store, with the Content-Encoding undone.
func (u *upload) unpacked() (*io.SectionReader, error) {
	stored, err := u.store()
	codings := codingsOf(u.x.in.Header)
	if err != nil || codings == nil {
		return stored, err
	}
	plain, err := u.x.unpack(stored, codings)
	if err != nil {
		return nil, errBadBody
	}
	defer plain.Close()
	bounded := &io.LimitedReader{R: plain, N: maxBody + maxGrowth*stored.Size() + 1}
	if stored, err = u.toDisk(bounded); bounded.N == 0 {
		return nil, errBomb
	}
	return stored, err
}

// digest returns the body's SHA-256, which a signature needs before the first byte is sent.
func (u *upload) digest(needed bool) (string, error) {
	if !needed && !u.complete {
		return "", nil
	}
	sum := sha256.New()
	stored, err := u.store()
	if err == nil {
		_, err = io.Copy(sum, stored)
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}
