package git

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	gitbinary "github.com/go-git/go-git/v5/utils/binary"
)

const (
	maxHistory = 128 << 20 // bytes of commits in memory: some 200,000
	maxCommit  = 16 << 20
	// A glance at the start of a pack, which any number of requests may take at once, gets memory by its size.
	glanceBase, glanceRatio = 256 << 10, 16
	// Deltas of commits are small and come first. Those of files need not be kept.
	maxWaiting, maxWaitingSize = 4096, 8 << 10
	overhead                   = 256 // of an entry
)

var (
	errPack    = errors.New("the pack is malformed")
	errHistory = fmt.Errorf("the commits take more than the limit of %d MiB, or one more than %d MiB", maxHistory>>20, maxCommit>>20)
	errSteps   = fmt.Errorf("its ancestry takes more than the limit of %d million steps to follow", maxHistory/1_000_000)
)

// An entry is an object of a pack that is a commit, or a delta that may be one.
type entry struct {
	// data is the commit's text once isCommit is set, and until then the delta.
	data     []byte
	isCommit bool
	// children are the deltas that wait for it.
	children []*entry
}

// A packReader counts the bytes that it reads. It is an io.ByteReader, so that zlib reads no further than it must.
// go-git has a scanner of its own, which is built for one length of id.
type packReader struct {
	*bufio.Reader
	offset int64
	zlib   io.ReadCloser
}

func (r *packReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.offset += int64(n)
	return n, err
}

func (r *packReader) ReadByte() (byte, error) {
	r.offset++
	return r.Reader.ReadByte()
}

// header reads an object's type and size.
func (r *packReader) header() (plumbing.ObjectType, int64, error) {
	c, err := r.ReadByte()
	kind, size := plumbing.ObjectType(c>>4&7), int64(c&15)
	for shift := 4; c&0x80 != 0 && err == nil; shift += 7 {
		c, err = r.ReadByte()
		if shift > 53 {
			return 0, 0, errPack
		}
		size |= int64(c&0x7f) << shift
	}
	return kind, size, err
}

// content reads an object's data, and returns it if it is wanted.
func (r *packReader) content(size int64, wanted bool) (data []byte, err error) {
	if r.zlib == nil {
		r.zlib, err = zlib.NewReader(r)
	} else {
		err = r.zlib.(zlib.Resetter).Reset(r, nil)
	}
	if err != nil {
		r.zlib = nil
		return nil, err
	}
	if wanted {
		data, size = make([]byte, size), 0
		if _, err := io.ReadFull(r.zlib, data); err != nil {
			return nil, err
		}
	}
	if n, err := io.Copy(io.Discard, io.LimitReader(r.zlib, size+1)); err != nil || n != size {
		return nil, errors.Join(errPack, err)
	}
	return data, nil
}

// read adds a pack's commits. Wherever a run of commits ends, it asks whether it has read enough.
func (h *history) read(pack *bufio.Reader, enough func() bool) error {
	r := &packReader{Reader: pack}
	var head [12]byte
	_, err := io.ReadFull(r, head[:])
	if err != nil || string(head[:4]) != "PACK" {
		return errPack
	}
	entries, asked := map[int64]*entry{}, -1
	for range binary.BigEndian.Uint32(head[8:]) {
		at := r.offset
		kind, size, err := r.header()
		var base *entry
		var baseID id
		switch {
		case err != nil:
		case kind == plumbing.OFSDeltaObject:
			var distance int64
			distance, err = gitbinary.ReadVariableWidthInt(r)
			base = entries[at-distance]
		case kind == plumbing.REFDeltaObject:
			raw := make([]byte, h.newHash().Size())
			_, err = io.ReadFull(r, raw)
			baseID = id(hex.EncodeToString(raw))
			if h.commits[baseID] != nil {
				base = h.commits[baseID].entry
			}
		case kind != plumbing.CommitObject && len(h.commits) > asked+asked/8: // not after each one of a pack that mixes them
			asked = len(h.commits)
			if enough() {
				return nil
			}
		}
		if err != nil {
			return err
		}
		isCommit := kind == plumbing.CommitObject || base != nil && base.isCommit
		mayBe := (base != nil || baseID != "") && size <= maxWaitingSize && len(entries)-len(h.commits) < maxWaiting
		if isCommit && size > int64(h.room()) || h.size > h.limit {
			return errHistory
		}
		e := new(entry)
		e.data, err = r.content(size, isCommit || mayBe)
		if err != nil {
			return err
		} else if e.data == nil {
			continue
		}
		entries[at], h.size = e, h.size+len(e.data)+overhead
		switch {
		case isCommit:
			err = h.resolve(e, base)
		case base != nil:
			base.children = append(base.children, e)
		default:
			if h.waiting[baseID] == nil {
				h.bases = append(h.bases, baseID)
			}
			h.waiting[baseID] = append(h.waiting[baseID], e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolve adds a commit, which is a delta if it has a base, and the deltas that have been waiting for it.
func (h *history) resolve(e, base *entry) (err error) {
	if base != nil {
		_, n := binary.Uvarint(e.data) // the base's size, and then the result's
		if size, m := binary.Uvarint(e.data[max(n, 0):]); n <= 0 || m <= 0 {
			return errPack
		} else if size > uint64(h.room()) {
			return errHistory
		}
		e.data, err = packfile.PatchDelta(base.data, e.data)
		if err != nil {
			return errPack
		}
		h.size += len(e.data)
	}
	e.isCommit = true
	name := h.add(e)
	children := append(e.children, h.waiting[name]...)
	delete(h.waiting, name)
	for _, child := range children {
		if err := h.resolve(child, e); err != nil {
			return err
		}
	}
	return nil
}
