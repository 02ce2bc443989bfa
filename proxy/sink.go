package proxy

import (
	"bufio"
	"io"
	"sync/atomic"

	"verbot/protocols"
	"verbot/swap"
)

// A filteredSink passes a stream through a function that may hold its end back until a message is over.
type filteredSink struct {
	*bufio.Writer
	feed func(piece []byte, last bool) error
	// ending is set from the start of a Flush until feed has been told.
	ending bool
	// unended says that feed may be holding something back.
	unended bool
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }

func newFilteredSink(feed func(piece []byte, last bool) error) *filteredSink {
	f := &filteredSink{feed: feed}
	f.Writer = bufio.NewWriterSize(writerFunc(f.pass), 32<<10)
	return f
}

func (f *filteredSink) pass(piece []byte) error {
	last := f.ending
	err := f.feed(piece, last)
	f.ending, f.unended = false, !last || err != nil
	return err
}

func (f *filteredSink) Flush() error {
	f.ending = f.unended || f.Buffered() > 0
	if err := f.Writer.Flush(); err != nil || !f.ending {
		return err
	}
	return f.pass(nil) // nothing was buffered
}

func writeCounted(w io.Writer, piece []byte, count *atomic.Int64) error {
	if len(piece) == 0 {
		return nil
	}
	n, err := w.Write(piece)
	count.Add(int64(n))
	return err
}

func (s *session) Guest() protocols.Sink {
	var scrubber *swap.Scrubber
	between := true
	return newFilteredSink(func(piece []byte, last bool) error {
		if between { // the secrets may have changed
			scrubber = s.currentPolicy().Credentials.Scrubber(s.to)
			if scrubber != nil {
				scrubber.KeepLength()
			}
		}
		between = last
		if scrubber != nil {
			piece = scrubber.Feed(piece, last)
		}
		return writeCounted(s.flow, piece, &s.in)
	})
}

func (s *session) serverSink(server io.Writer) protocols.Sink {
	tripwire := s.policy.Credentials.Tripwire(s.to)
	return newFilteredSink(func(piece []byte, last bool) error {
		if tripwire != nil {
			var trip *swap.Trip
			piece, trip = tripwire.Feed(piece, last)
			if trip != nil {
				return s.raiseAlarm(trip)
			}
		}
		if err := s.proxy.waitIfPaused(s.ctx); err != nil {
			return err
		}
		return writeCounted(server, piece, &s.out)
	})
}
