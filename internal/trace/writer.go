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

	"verbot/internal/host/text"
)

// An archiveFile is a file beside the trace, which keeps one class of records after rotation has dropped the rest.
// Each class has its own quota, so that no flood of a lesser one can push it out.
type archiveFile struct {
	suffix string
	// No text of the guest's can pass for a mark: JSON escapes the quotes in a value, and a parameter or
	// a header that is named like a field has a list of strings.
	marks []string
}

var archiveFiles = []archiveFile{
	{".alerts", []string{`"level":"trip"`, `"kind":"policy"`, `"kind":"injection"`}},
	{".warnings", []string{`"leaks":[{`, `"kind":"tripwire"`, `"kind":"credential"`, `"kind":"lost"`}},
	{".refusals", []string{`"verdict":"deny"`, `"verdict":"ask"`}},
	{".writes", []string{`"effect":"write"`, `"effect":"destructive"`, `"effect":"secret"`, `"effect":"unknown"`}},
}

// noLinks is for each file that the user did not name. The trace may lie in the project, where the guest could
// lay a link or a pipe in wait for a rotation.
const noLinks = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// olderSuffix is the suffix of a file's earlier generation.
const olderSuffix = ".1"

// A Writer appends records to a file, and keeps it and its companions within a size.
// It is safe for concurrent use.
type Writer struct {
	path, workspace string

	mu          sync.Mutex
	file        *os.File // nil after a rotation that could not make the new file
	size        int64    // negative for a pipe or a terminal, which is never rotated
	limit       int64
	endsMidLine bool // the file ends in the middle of a line
	lines       bytes.Buffer

	reserve reserve
	loss    *loss // set until a record can be written again
	lost    int
}

// Open opens a trace for appending. All of its files together stay within about limit bytes.
func Open(path, workspace string, limit int64) (*Writer, error) {
	w := &Writer{path: path, workspace: workspace, limit: limit}
	if err := w.open(0); err != nil {
		return nil, err
	}
	w.reserveAhead(0.5)
	return w, nil
}

// Stream returns a writer to a file that is open already, such as standard output. It is never rotated.
func Stream(file *os.File, workspace string) *Writer {
	return &Writer{workspace: workspace, file: file, size: -1}
}

func (w *Writer) open(flags int) (err error) {
	w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|flags, 0o600)
	if err != nil {
		return err
	}
	w.size = -1
	w.reserve = reserve{}
	if info, err := os.Lstat(w.path); err == nil && info.Mode().IsRegular() {
		w.size = info.Size()
		w.endsMidLine = w.size > 0 && lastByte(w.path, w.size) != '\n'
	}
	return nil
}

func lastByte(path string, size int64) byte {
	var b [1]byte
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		_, _ = f.ReadAt(b[:], size-1) // an unreadable end counts as an unfinished line, which costs one blank line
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
// A record that cannot be written is counted, and the count goes into the trace before the next one that can.
func (w *Writer) Write(r *Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.write(r)
	if err != nil && r.Kind != Intent { // its request is refused, which makes a record of its own
		w.countLoss(r, err)
	}
	return err
}

func (w *Writer) write(r *Record) error {
	// The trace's two generations get half of the limit, and the archive files share the other half.
	if w.file != nil && w.size >= w.limit/4 && w.hasSpaceToRotate() {
		if err := w.rotate(); err != nil {
			return err
		}
	}
	if w.file == nil {
		if err := w.open(noLinks); err != nil {
			return err
		}
	}
	records := []*Record{r}
	if w.loss != nil {
		records = []*Record{w.loss.end(), r}
	}
	if err := w.encode(records...); err != nil {
		return err
	}
	w.reserveAhead(0.5)
	if err := w.allocateFor(int64(w.lines.Len()) + lossReserve); err != nil {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.loss = nil
	return nil
}

// encode makes records the lines that flush writes next.
func (w *Writer) encode(records ...*Record) error {
	w.lines.Reset()
	encoder := json.NewEncoder(&w.lines)
	encoder.SetEscapeHTML(false)
	for _, r := range records {
		r.V, r.Workspace = version, w.workspace
		if r.Time.IsZero() {
			r.Time = time.Now()
		}
		r.Time = r.Time.UTC()
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) flush() error {
	lines := text.EscapeControls(w.lines.Bytes()) // people read traces with cat and tail too
	if w.endsMidLine {
		lines = append([]byte{'\n'}, lines...)
	}
	n, err := w.file.Write(lines)
	if n > 0 {
		w.endsMidLine = lines[n-1] != '\n'
	}
	if w.size >= 0 {
		w.size += int64(n)
	}
	return err
}

// rotate makes the file the older generation, and starts a new one. On a full disk, the reserve is what makes that
// possible: the archive files take what they need of it, and the new file gets the rest, with the space of the dropped one.
func (w *Writer) rotate() error {
	w.release()
	defer w.reserveAhead(1)
	if err := w.archive(w.path + olderSuffix); err != nil {
		return err
	}
	err := os.Rename(w.path, w.path+olderSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(w.file.Close(), w.open(noLinks))
}

// archive moves the records worth keeping out of a file that is about to be dropped.
func (w *Writer) archive(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|noLinks, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	quota := w.limit / int64(4*len(archiveFiles))
	batches := make([][]byte, len(archiveFiles))
	flush := func(i int) {
		err = errors.Join(err, appendTo(w.path+archiveFiles[i].suffix, batches[i], quota))
		batches[i] = batches[i][:0]
	}
	for r := bufio.NewReader(f); ; {
		line, readErr := r.ReadBytes('\n')
		if readErr != nil {
			break
		}
		if i := archiveFileOf(line); i >= 0 {
			batches[i] = append(batches[i], line...)
			if int64(len(batches[i])) >= quota/8 {
				flush(i)
			}
		}
	}
	for i := range batches {
		flush(i)
	}
	return err
}

func archiveFileOf(line []byte) int {
	for i, s := range archiveFiles {
		for _, mark := range s.marks {
			if bytes.Contains(line, []byte(mark)) {
				return i
			}
		}
	}
	return -1
}

func appendTo(path string, lines []byte, quota int64) error {
	if len(lines) == 0 {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(lines)) > quota {
		if err := os.Rename(path, path+olderSuffix); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|noLinks, 0o600)
	if err != nil {
		return err
	}
	n, err := f.Write(lines)
	if end, seekErr := f.Seek(0, io.SeekEnd); err != nil && seekErr == nil { // half a line would corrupt the next
		err = errors.Join(err, f.Truncate(end-int64(n)))
	}
	return errors.Join(err, f.Close())
}

// Close closes the file. Its reserve stays, since the disk may be full at the next start.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.file.Close()
}
