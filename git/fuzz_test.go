package git

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

// FuzzPackets holds that the lines which are read are all that stood before the flush.
func FuzzPackets(f *testing.F) {
	for _, seed := range []string{packet(create+"\x00atomic", "x") + "0000PACK", "0001", "0004", "000Ahello\n0000", "ffff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		in := strings.NewReader(wire)
		lines, err := readPktLines(in)
		read := wire[:len(wire)-in.Len()]
		if err == nil && !strings.EqualFold(read, packet(lines...)+"0000") {
			t.Errorf("%q is read as %q", read, lines)
		}
	})
}

func object(kind plumbing.ObjectType, base, data []byte) []byte {
	out := bytes.NewBuffer(append(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(len(data)&15)}, uint64(len(data)>>4)), base...))
	w, _ := zlib.NewWriterLevel(out, zlib.NoCompression)
	w.Write(data)
	w.Close()
	return out.Bytes()
}

// FuzzPack holds that a commit is known only by its own hash, and that no pack takes more than its share of memory.
// It wraps a commit and a delta itself, since a changed byte would seldom get past zlib's checksum.
func FuzzPack(f *testing.F) {
	text := []byte("tree " + zero + "\nparent " + one + "\n\nfix\n")
	size := byte(len(text))
	f.Add(text, []byte{size, size + 1, 0x90, size, 1, '!'}, object(plumbing.BlobObject, nil, text))
	f.Add(text, []byte{size, 0xff, 0xff, 0xff, 0x7f, 0x90, size}, object(plumbing.OFSDeltaObject, []byte{0}, text))
	f.Add(text, append([]byte{size}, bytes.Repeat([]byte{0x80}, 12)...), []byte{0x9f, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, commit, delta, rest []byte) {
		const limit = 16 << 10
		base := plumbing.ComputeHash(plumbing.CommitObject, commit)
		pack := bytes.Join([][]byte{
			[]byte("PACK\x00\x00\x00\x02\x00\x00\x01\x00"), object(plumbing.REFDeltaObject, base[:], delta),
			object(plumbing.CommitObject, nil, commit), rest,
		}, nil)
		h := newCommitGraph(&push{updates: []refUpdate{{old: objectID(one)}}}, limit)
		if h.readPack(bufio.NewReader(bytes.NewReader(pack)), func() bool { return false }) == nil {
			t.Error("a pack that is cut short was read to its end")
		}
		held := 0
		for name, c := range h.commits {
			held += len(c.entry.data)
			if plumbing.ComputeHash(plumbing.CommitObject, c.entry.data).String() != string(name) {
				t.Errorf("%s is not the hash of %q", name, c.entry.data)
			}
			for _, parent := range c.parents {
				if !bytes.Contains(bytes.ToLower(c.entry.data), []byte("\nparent "+parent)) {
					t.Errorf("%q does not name %s", c.entry.data, parent)
				}
			}
		}
		if held > limit {
			t.Errorf("%d bytes are held", held)
		}
	})
}

func TestManyRefsCannotMakeAWalkEndless(t *testing.T) {
	h, tip := newCommitGraph(&push{updates: []refUpdate{{old: objectID(one)}}}, 10_000), objectID(one)
	for range 1000 {
		tip = h.addCommit(&packEntry{data: fmt.Appendf(nil, "tree %s\nparent %s\n", zero, tip)})
	}
	proven := 0
	for range 1000 {
		if h.isFastForward(refUpdate{old: objectID(one), new: tip}) {
			proven++
		}
	}
	if proven != 5 {
		t.Errorf("%d walks of 2,000 steps fit in a limit of 10,000", proven)
	}
}
