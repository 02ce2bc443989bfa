package ui

import (
	"bytes"
	"hash/crc32"
	"os"
	"slices"
	"syscall"
)

const (
	blockSize = 64 << 10
	// maxLine is more than any record takes.
	maxLine = 32 << 20
)

// A mark is a place in a trace, which stays valid when rotation renames its file.
type mark struct {
	Inode  uint64
	Offset int64
	// Head is a sum of the file's first bytes, since inodes are used again.
	Head uint32
}

// A generation is one of a trace's files, as long as it was when it was opened.
type generation struct {
	*os.File
	inode uint64
	size  int64
}

func (g generation) mark(offset int64) mark {
	head := make([]byte, min(offset, 128))
	n, _ := g.ReadAt(head, 0) // what cannot be read matches no earlier mark
	return mark{g.inode, offset, crc32.ChecksumIEEE(head[:n])}
}

// A tail is a trace's generations, the newest first.
type tail []generation

// openTail leaves out what is missing or is not a file. A trace may lie in the project, where a guest can lay
// pipes and links, so the path is a resolved one, and no link is followed.
func openTail(path string) (t tail) {
	for _, name := range []string{path, path + ".1"} {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue // opening a pipe would disturb its writer
		}
		f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		info, err := f.Stat()
		if err != nil || !info.Mode().IsRegular() {
			f.Close()
			continue
		}
		t = append(t, generation{f, info.Sys().(*syscall.Stat_t).Ino, info.Size()})
	}
	if len(t) == 2 && t[0].inode == t[1].inode { // it was rotated in between
		t[1].Close()
		return t[:1]
	}
	return t
}

func (t tail) close() {
	for _, g := range t {
		g.Close()
	}
}

// find returns the index of the generation that a mark is in, or -1.
func (t tail) find(m mark) int {
	return slices.IndexFunc(t, func(g generation) bool { return m.Offset >= 0 && m.Offset <= g.size && g.mark(m.Offset) == m })
}

// end returns the place after the last whole line.
func (t tail) end() mark {
	b := backward{rest: t[:1], offset: t[0].size}
	b.fill()
	if !bytes.HasSuffix(b.held, []byte("\n")) {
		b.line()
	}
	return t[0].mark(b.offset)
}

// since returns the whole lines after a mark, and the mark after them. The zero mark is the trace's start.
// It fails if the mark is gone, or more than limit bytes behind.
func (t tail) since(m mark, limit int64) (lines [][]byte, next mark, ok bool) {
	i := len(t) - 1
	if m != (mark{}) {
		i = t.find(m)
	}
	for offset := m.Offset; i >= 0; i, offset = i-1, 0 {
		limit -= t[i].size - offset
		if limit < 0 {
			return nil, m, false
		}
		data := make([]byte, t[i].size-offset)
		n, _ := t[i].ReadAt(data, offset) // what is missing is tried again
		data = data[:n]
		if i == 0 { // where the last line may be half written
			data = data[:bytes.LastIndexByte(data, '\n')+1]
		}
		lines = slices.AppendSeq(lines, bytes.Lines(data))
		next, ok = t[i].mark(offset+int64(len(data))), true
	}
	return lines, next, ok
}

// A backward reads a trace's lines, the last first.
type backward struct {
	rest tail
	// offset is where in rest[0] the next line ends, and held are the bytes before it.
	offset int64
	held   []byte
}

// fill reads further back, and reports whether it could.
func (b *backward) fill() bool {
	start := b.offset - int64(len(b.held))
	more := make([]byte, min(start, int64(max(blockSize, len(b.held)))))
	if _, err := b.rest[0].ReadAt(more, start-int64(len(more))); err != nil {
		b.offset, b.held = 0, nil // it has been cut short meanwhile
		return false
	}
	b.held = append(more, b.held...)
	return len(more) > 0
}

// line returns the line before the offset in this generation. One that is too long comes in pieces.
func (b *backward) line() []byte {
	for {
		i := bytes.LastIndexByte(b.held[:max(0, len(b.held)-1)], '\n')
		if i >= 0 || len(b.held) >= maxLine || !b.fill() {
			line := b.held[i+1:]
			b.held, b.offset = b.held[:i+1], b.offset-int64(len(line))
			return line
		}
	}
}

// more moves on to an older generation if it has to, and reports whether a line is left.
func (b *backward) more() bool {
	for b.offset == 0 && len(b.rest) > 1 {
		b.rest, b.offset = b.rest[1:], b.rest[1].size
	}
	return b.offset > 0
}
