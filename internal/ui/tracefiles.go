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

// A position is a place in a trace, which stays valid when rotation renames its file.
type position struct {
	Inode  uint64
	Offset int64
	// Head is a sum of the file's first bytes, since inodes are used again.
	Head uint32
}

// A traceFile is one of a trace's files, with the size that it had when it was opened.
type traceFile struct {
	*os.File
	inode uint64
	size  int64
}

func (g traceFile) positionAt(offset int64) position {
	head := make([]byte, min(offset, 128))
	n, _ := g.ReadAt(head, 0) // what cannot be read matches no earlier position
	return position{g.inode, offset, crc32.ChecksumIEEE(head[:n])}
}

// traceFiles are a trace's current and rotated files, the newest first.
type traceFiles []traceFile

// openTraceFiles leaves out what is missing or is not a file. A trace may lie in the project, where a guest can lay
// pipes and links, so the path is a resolved one, and no link is followed.
func openTraceFiles(path string) (t traceFiles) {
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
		t = append(t, traceFile{f, info.Sys().(*syscall.Stat_t).Ino, info.Size()})
	}
	if len(t) == 2 && t[0].inode == t[1].inode { // it was rotated in between
		t[1].Close()
		return t[:1]
	}
	return t
}

func (t traceFiles) close() {
	for _, g := range t {
		g.Close()
	}
}

// find returns the index of the file that a position is in, or -1.
func (t traceFiles) find(m position) int {
	return slices.IndexFunc(t, func(g traceFile) bool { return m.Offset >= 0 && m.Offset <= g.size && g.positionAt(m.Offset) == m })
}

// end returns the place after the last whole line.
func (t traceFiles) end() position {
	b := reverseReader{rest: t[:1], offset: t[0].size}
	b.fill()
	if !bytes.HasSuffix(b.buffered, []byte("\n")) {
		b.line()
	}
	return t[0].positionAt(b.offset)
}

// since returns the whole lines after a position, and the position after them. The zero position is the trace's start.
// It fails if the position is gone, or more than limit bytes behind.
func (t traceFiles) since(m position, limit int64) (lines [][]byte, next position, ok bool) {
	i := len(t) - 1
	if m != (position{}) {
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
		next = t[i].positionAt(offset + int64(len(data)))
		ok = true
	}
	return lines, next, ok
}

// A reverseReader reads a trace's lines, the last first.
type reverseReader struct {
	rest traceFiles
	// offset is where in rest[0] the next line ends, and buffered are the bytes before it.
	offset   int64
	buffered []byte
}

// fill reads further back, and reports whether it could.
func (b *reverseReader) fill() bool {
	start := b.offset - int64(len(b.buffered))
	more := make([]byte, min(start, int64(max(blockSize, len(b.buffered)))))
	if _, err := b.rest[0].ReadAt(more, start-int64(len(more))); err != nil {
		b.offset, b.buffered = 0, nil // it has been cut short meanwhile
		return false
	}
	b.buffered = append(more, b.buffered...)
	return len(more) > 0
}

// line returns the line before the offset in the current file. One that is too long comes in pieces.
func (b *reverseReader) line() []byte {
	for {
		i := bytes.LastIndexByte(b.buffered[:max(0, len(b.buffered)-1)], '\n')
		if i >= 0 || len(b.buffered) >= maxLine || !b.fill() {
			line := b.buffered[i+1:]
			b.buffered = b.buffered[:i+1]
			b.offset -= int64(len(line))
			return line
		}
	}
}

// more moves on to an older file if it has to, and reports whether a line is left.
func (b *reverseReader) more() bool {
	for b.offset == 0 && len(b.rest) > 1 {
		b.rest, b.offset = b.rest[1:], b.rest[1].size
	}
	return b.offset > 0
}
