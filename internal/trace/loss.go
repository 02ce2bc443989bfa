package trace

import (
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// A loss is a run of records that could not be written. It has a record at its start, in case verbot is killed before
// it ends, and one with the count at its end.
type loss struct {
	count  int
	since  time.Time
	cause  error
	policy string
}

func (l *loss) start() *Record {
	message := fmt.Sprintf("records are missing from here on, since the trace cannot be written: %v", l.cause)
	return &Record{Kind: Lost, Time: l.since, Policy: l.policy, Message: message}
}

func (l *loss) end() *Record {
	message := fmt.Sprintf("the trace has lost %s since %s: %v", CountRecords(l.count), l.since.Format(time.RFC3339), l.cause)
	return &Record{Kind: Lost, Lost: l.count, Policy: l.policy, Message: message}
}

// CountRecords returns "1 record", "2 records" and so on.
func CountRecords(n int) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}

// countLoss counts a record that could not be written.
func (w *Writer) countLoss(r *Record, cause error) {
	w.lost++
	if w.loss != nil {
		w.loss.count++
		return
	}
	if inFile, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = inFile.Err
	}
	w.loss = &loss{count: 1, since: time.Now().UTC(), cause: cause, policy: r.Policy}
	_ = w.writeLoss(w.loss.start()) // the record of its end says it all
}

// EndLoss puts the count of any loss that is still going on into the trace.
func (w *Writer) EndLoss() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loss == nil {
		return nil
	}
	if err := w.writeLoss(w.loss.end()); err != nil {
		return err
	}
	w.loss = nil
	return nil
}

// writeLoss writes a record of a loss, for which the end of the reserve is kept.
func (w *Writer) writeLoss(r *Record) error {
	if err := w.encode(r); err != nil {
		return err
	}
	if w.file == nil {
		if err := w.open(noLinks); err != nil {
			return err
		}
	}
	return w.flush()
}

// Lost returns how many records the writer has been unable to write.
func (w *Writer) Lost() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lost
}

// Losses adds up what a trace says that it has lost.
type Losses struct {
	count int
	// open says that the latest loss has no end so far, and uncounted that an earlier one never got one.
	open, uncounted bool
}

// Add takes the trace's next record, of any kind.
func (l *Losses) Add(r *Record) {
	if r.Kind != Lost {
		return
	}
	starts := r.Lost == 0
	l.uncounted = l.uncounted || l.open && starts
	l.open = starts
	l.count += r.Lost
}

// Warning says how many records are missing. It is empty if none is.
func (l *Losses) Warning() string {
	const lost = "the trace is incomplete: it has lost "
	switch {
	case !l.open && !l.uncounted && l.count == 0:
		return ""
	case !l.open && !l.uncounted:
		return lost + CountRecords(l.count)
	case l.count == 0:
		return lost + "an unknown number of records"
	}
	return lost + "more than " + CountRecords(l.count)
}
