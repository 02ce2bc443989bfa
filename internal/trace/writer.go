package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// A shelf is a file beside the trace, which keeps one class of records after rotation has dropped the rest.
// Each class has its own room, so that no flood of a lesser one can push it out.
type shelf struct {
	suffix string
	// No text of the guest's can pass for a mark: JSON escapes the quotes in a value, and a parameter or
	// a header that is named like a field has a list of strings.
	marks []string
}

var shelves = []shelf{
	{".alerts", []string{`"level":"trip"`, `"kind":"policy"`, `"kind":"injection"`}},
	{".warnings", []string{`"leaks":[{`, `"kind":"tripwire"`, `"kind":"credential"`}},
	{".refusals", []string{`"verdict":"deny"`, `"verdict":"ask"`}},
	{".writes", []string{`"effect":"write"`, `"effect":"destructive"`, `"effect":"secret"`, `"effect":"unknown"`}},
}

// noLinks is for each file that the user did not name. The trace may lie in the project, where the guest could
// lay a link or a pipe in wait for a rotation.
const noLinks = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// older is the suffix of a file's earlier generation.
const older = ".1"

// A Writer appends records to a file, and keeps it and its companions within a size.
// It is safe for concurrent use.
type Writer struct {
	path, workspace string

	mu    sync.Mutex
	file  *os.File // nil after a rotation that could not make the new file
	size  int64    // negative for a pipe or a terminal, which is never rotated
	limit int64
	torn  bool // the file ends in the middle of a line
	line  bytes.Buffer
}

// Open opens a trace for appending. All of its files together stay within about limit bytes.
func Open(path, workspace string, limit int64) (*Writer, error) {
	w := &Writer{path: path, workspace: workspace, limit: limit}
	return w, w.open(0)
}

// Stream returns a writer to a file that is open already, such as standard output. It is never rotated.
func Stream(file *os.File, workspace string) *Writer {
	return &Writer{workspace: workspace, file: file, size: -1}
}

func (w *Writer) open(flags int) (err error) {
	if w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|flags, 0o600); err != nil {
		return err
	}
	w.size = -1
	if info, err := os.Lstat(w.path); err == nil && info.Mode().IsRegular() {
		w.size = info.Size()
		w.torn = w.size > 0 && lastByte(w.path, w.size) != '\n'
	}
	return nil
}

func lastByte(path string, size int64) byte {
	var b [1]byte
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		_, _ = f.ReadAt(b[:], size-1) // an unreadable end counts as torn, which costs one blank line
	}
	return b[0]
}

// SetLimit changes the size that Open was given.
func (w *Writer) SetLimit(limit int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limit = limit
}

// Write appends a record, and fills in its version, its workspace, and its time if that is zero.
func (w *Writer) Write(r *Record) error {
	if r.V, r.Workspace = version, w.workspace; r.Time.IsZero() {
		r.Time = time.Now()
	}
	r.Time = r.Time.UTC()

	w.mu.Lock()
	defer w.mu.Unlock()
	// The trace's two generations get half of the room, and the shelves share the other half.
	if w.file != nil && w.size >= w.limit/4 {
		if err := w.rotate(); err != nil {
			return err
		}
	}
	if w.file == nil {
		if err := w.open(noLinks); err != nil {
			return err
		}
	}
	if w.line.Reset(); w.torn {
		w.line.WriteByte('\n')
	}
	enc := json.NewEncoder(&w.line)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(r); err != nil {
		return err
	}
	n, err := w.file.Write(w.line.Bytes())
	if n > 0 {
		w.torn = err != nil
	}
	if w.size >= 0 {
		w.size += int64(n)
	}
	return err
}

// rotate makes the file the older generation, and closes it.
func (w *Writer) rotate() error {
	if err := w.shelve(w.path + older); err != nil {
		return err
	}
	if err := os.Rename(w.path, w.path+older); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	full := w.file
	w.file = nil
	return full.Close()
}

// shelve moves the records worth keeping out of a file that is about to be dropped.
func (w *Writer) shelve(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|noLinks, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	room := w.limit / int64(4*len(shelves))
	batches := make([][]byte, len(shelves))
	flush := func(i int) {
		err = errors.Join(err, appendTo(w.path+shelves[i].suffix, batches[i], room))
		batches[i] = batches[i][:0]
	}
	for r := bufio.NewReader(f); ; {
		line, readErr := r.ReadBytes('\n')
		if readErr != nil {
			break
		}
		if i := shelfOf(line); i >= 0 {
			if batches[i] = append(batches[i], line...); int64(len(batches[i])) >= room/8 {
				flush(i)
			}
		}
	}
	for i := range batches {
		flush(i)
	}
	return err
}

func shelfOf(line []byte) int {
	for i, s := range shelves {
		for _, mark := range s.marks {
			if bytes.Contains(line, []byte(mark)) {
				return i
			}
		}
	}
	return -1
}

func appendTo(path string, lines []byte, room int64) error {
	if len(lines) == 0 {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(lines)) > room {
		if err := os.Rename(path, path+older); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|noLinks, 0o600)
	if err != nil {
		return err
	}
	n, err := f.Write(lines)
	if end, seekErr := f.Seek(0, io.SeekEnd); err != nil && seekErr == nil { // half a line would spoil the next
		err = errors.Join(err, f.Truncate(end-int64(n)))
	}
	return errors.Join(err, f.Close())
}

// Close closes the file.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.file.Close()
}
