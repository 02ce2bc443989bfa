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
	maxGraphMemory = 128 << 20 // bytes of commits in memory: some 200,000
	maxCommitSize  = 16 << 20
	// Any number of requests may scan the start of their packs at once, so each gets memory in proportion to its size.
	quickScanBaseMemory, quickScanMemoryRatio = 256 << 10, 16
	// Deltas of commits are small and come first. Those of files need not be kept.
	maxPendingDeltas, maxPendingDeltaSize = 4096, 8 << 10
	entryOverhead                         = 256 // bytes of memory per entry
)

var (
	errMalformedPack = errors.New("the pack is malformed")
	errGraphTooLarge = fmt.Errorf("the commits take more than the limit of %d MiB, or one more than %d MiB",
		maxGraphMemory>>20, maxCommitSize>>20)
	errTooManySteps = fmt.Errorf("its ancestry takes more than the limit of %d million steps to follow", maxGraphMemory/1_000_000)
)

// A packEntry is an object of a pack that is a commit, or a delta that may be one.
type packEntry struct {
	// data is the commit's text once isCommit is set, and until then the delta.
	data     []byte
	isCommit bool
	// children are the deltas that wait for it.
	children []*packEntry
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
	kind := plumbing.ObjectType(c >> 4 & 7)
	size := int64(c & 15)
	for shift := 4; c&0x80 != 0 && err == nil; shift += 7 {
		c, err = r.ReadByte()
		if shift > 53 {
			return 0, 0, errMalformedPack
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
		data = make([]byte, size)
		size = 0
		if _, err := io.ReadFull(r.zlib, data); err != nil {
			return nil, err
		}
	}
	n, err := io.Copy(io.Discard, io.LimitReader(r.zlib, size+1))
	if err != nil || n != size {
		return nil, errors.Join(errMalformedPack, err)
	}
	return data, nil
}

// readPack adds a pack's commits. After each run of commits it calls enough, and stops if that returns true.
func (g *commitGraph) readPack(pack *bufio.Reader, enough func() bool) error {
	r := &packReader{Reader: pack}
	var head [12]byte
	_, err := io.ReadFull(r, head[:])
	if err != nil || string(head[:4]) != "PACK" {
		return errMalformedPack
	}
	entries, commitsAtLastCheck := map[int64]*packEntry{}, -1
	for range binary.BigEndian.Uint32(head[8:]) {
		offset := r.offset
		kind, size, err := r.header()
		var base *packEntry
		var baseID objectID
		switch {
		case err != nil:
		case kind == plumbing.OFSDeltaObject:
			var distance int64
			distance, err = gitbinary.ReadVariableWidthInt(r)
			base = entries[offset-distance]
		case kind == plumbing.REFDeltaObject:
			raw := make([]byte, g.newHash().Size())
			_, err = io.ReadFull(r, raw)
			baseID = objectID(hex.EncodeToString(raw))
			if g.commits[baseID] != nil {
				base = g.commits[baseID].entry
			}
		case kind != plumbing.CommitObject &&
			len(g.commits) > commitsAtLastCheck+commitsAtLastCheck/8: // not after each one of a pack that mixes them
			commitsAtLastCheck = len(g.commits)
			if enough() {
				return nil
			}
		}
		if err != nil {
			return err
		}
		isCommit := kind == plumbing.CommitObject || base != nil && base.isCommit
		mayBeCommit := (base != nil || baseID != "") && size <= maxPendingDeltaSize && len(entries)-len(g.commits) < maxPendingDeltas
		if isCommit && size > int64(g.maxNextCommitSize()) || g.size > g.limit {
			return errGraphTooLarge
		}
		e := new(packEntry)
		e.data, err = r.content(size, isCommit || mayBeCommit)
		if err != nil {
			return err
		}
		if e.data == nil {
			continue
		}
		entries[offset] = e
		g.size += len(e.data) + entryOverhead
		switch {
		case isCommit:
			err = g.resolveDelta(e, base)
		case base != nil:
			base.children = append(base.children, e)
		default:
			if g.pendingDeltas[baseID] == nil {
				g.pendingBases = append(g.pendingBases, baseID)
			}
			g.pendingDeltas[baseID] = append(g.pendingDeltas[baseID], e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolveDelta adds a commit, which is a delta if it has a base, and the deltas that have been waiting for it.
func (g *commitGraph) resolveDelta(e, base *packEntry) (err error) {
	if base != nil {
		_, n := binary.Uvarint(e.data) // the base's size, and then the result's
		size, m := binary.Uvarint(e.data[max(n, 0):])
		if n <= 0 || m <= 0 {
			return errMalformedPack
		}
		if size > uint64(g.maxNextCommitSize()) {
			return errGraphTooLarge
		}
		e.data, err = packfile.PatchDelta(base.data, e.data)
		if err != nil {
			return errMalformedPack
		}
		g.size += len(e.data)
	}
	e.isCommit = true
	name := g.addCommit(e)
	children := append(e.children, g.pendingDeltas[name]...)
	delete(g.pendingDeltas, name)
	for _, child := range children {
		if err := g.resolveDelta(child, e); err != nil {
			return err
		}
	}
	return nil
}
