package postgres

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql/postgres/internal/statement"
)

// A session is one connection. A batch is what the guest sends up to a Sync, or one Query; the server ends it with
// ReadyForQuery. A batch streams, but is not begun until the last has ended, so that it is judged by how the server
// really stands: which names it knows, how it reads text, and whether it is read-only.
type session struct {
	ctx    context.Context
	line   protocols.Line
	in     *reader
	out    protocols.Sink
	server *protocols.Server
	// torn says that the guest has been sent a part of a message, so that nothing more can be said to it.
	torn bool

	// These belong to the guest's side.
	*view
	wantsLock, bornLocked bool
	// writing is the ruling on any write, and ruled has those on statements that may come again.
	writing protocols.Ruling
	ruled   map[*statement.Statement]*ruled
	// cleared has the time at which the server last dispelled each doubt.
	cleared map[string]time.Time
	// upheld has those that stand, for this batch.
	upheld map[string]bool
	// open says that a batch has begun that has not been ended.
	open  bool
	leave leave

	// These are shared with the server's side.
	mu       sync.Mutex
	changed  sync.Cond
	status   byte
	settings map[string]string
	// owed has the messages of the batch that the server has not answered.
	owed []step
	// running says that ReadyForQuery is due; failed, that the server skips the rest of the batch; muted, that the
	// batch is verbot's own.
	running, failed, muted bool
	// copies counts the server's calls for rows, less the guest's ends of them, which may come first.
	copies int
	// rows are those of verbot's own batch. The first such ends the greeting, with the server's ReadyForQuery.
	rows     []string
	greeting bool
	// marker is the word that the server has been sent in place of a refused statement, and refusal replaces its answer.
	marker  string
	refusal *pgproto3.ErrorResponse
	ended   error
}

// A step is a message, or a statement of a Query, that the server will answer.
type step struct {
	// answers has the types of the messages that say it is done.
	answers ending
	// undo is for when it is not.
	undo []rename
}

// relay runs both sides until one ends. The guest's side may outlast it, until its connection is closed.
func (s *session) relay() error {
	s.changed.L = &s.mu
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { s.server.Conn.Close() })
	go func() {
		defer func() {
			if v := recover(); v != nil {
				stop(fmt.Errorf("%w (%v)", objection("verbot failed on this message; the trace has the details"), v))
			}
		}()
		stop(s.fromGuest())
	}()
	err := s.fromServer()
	s.update(func() { s.ended = io.EOF })
	return cmp.Or(context.Cause(ctx), err)
}

func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// await returns once the server's answers have made a condition true.
func (s *session) await(condition func() bool) error {
	if err := s.server.Out.Flush(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !condition() && s.ended == nil {
		s.changed.Wait()
	}
	return s.ended
}

func (s *session) fromServer() error {
	in := newReader(s.server.Conn)
	for inBatch := false; ; {
		if in.waiting() {
			if err := s.out.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := in.header()
		if err != nil {
			return err
		}
		inBatch = inBatch && kind != saidReady
		if !inBatch && (kind == saidRow || kind == copyData) {
			s.update(func() { inBatch = !s.muted })
		}
		isRow := inBatch && (kind == saidRow || kind == copyData) // the guest's, which need no look
		var body []byte
		if !isRow && (kind == saidReady || kind == saidSetting || kind == saidError || kind == saidRow) { // an error quotes what it likes, but its message comes early
			if body, err = in.body(min(size, 64<<10)); err != nil {
				return err
			}
		}
		var w io.Writer = s.out
		if !isRow && !s.note(kind, body) {
			w = io.Discard
		}
		s.torn = true
		if err := in.pass(w, kind, body, size-len(body)); err != nil {
			return err
		}
		s.torn = false
	}
}

// note follows the server's state by a message of its, and reports whether the guest gets that message.
func (s *session) note(kind byte, body []byte) (passes bool) {
	var refusal *pgproto3.ErrorResponse
	s.update(func() {
		passes = !s.muted || kind == saidNotification || kind == saidSetting
		switch {
		case kind == saidSetting:
			var setting pgproto3.ParameterStatus
			if setting.Decode(body) == nil {
				s.settings[setting.Name] = setting.Value
			}
		case kind == saidReady && len(body) == 1:
			passes, s.greeting = passes || s.greeting, false
			s.status, s.running, s.copies, s.muted = body[0], false, 0, false
			s.line.Rest()
		case kind == saidError:
			s.failed, s.copies = true, 0
			if s.refusal != nil && bytes.Contains(body, []byte(s.marker)) {
				refusal, passes = s.refusal, false
			}
		case kind == saidRow:
			var row pgproto3.DataRow
			if row.Decode(body) == nil && len(row.Values) > 0 {
				s.rows = append(s.rows, string(row.Values[0]))
			}
		case kind == saidCopyIn:
			s.copies++
		case len(s.owed) > 0 && strings.IndexByte(string(s.owed[0].answers), kind) >= 0:
			s.owed = s.owed[1:]
		}
	})
	if refusal != nil {
		s.send(s.out, refusal)
	}
	return passes
}

// expect notes a step that is about to be sent, and gives out its names.
func (s *session) expect(answers ending, renames ...rename) {
	next := step{answers: answers}
	for _, r := range renames {
		next.undo = append(next.undo, r.apply())
	}
	s.update(func() { s.owed = append(s.owed, next) })
}

// begin opens a batch once the last has ended, unless one is open, and takes back what the server did not do of the last.
func (s *session) begin() error {
	if s.open {
		return nil
	}
	var status byte
	var isLocked bool
	s.update(func() {
		for _, missed := range slices.Backward(s.owed) {
			for _, r := range slices.Backward(missed.undo) {
				r.apply()
			}
		}
		s.owed, s.failed, s.refusal, s.copies = nil, false, nil, 0
		status, isLocked = s.status, s.settings[lockSetting] == "on"
		s.scope.Recoded = !slices.Contains([]string{"UTF8", "SQL_ASCII"}, s.settings["client_encoding"])
	})
	if status == idle {
		clear(s.portals)
	}
	if status == idle && s.scope.Path == nil { // inside a transaction, a query would fix its snapshot
		if err := s.learnPath(); err != nil {
			return err
		}
	}
	s.open, s.called = true, false
	clear(s.upheld)
	return s.lock(status, isLocked)
}

// skipping reports whether the server is known to be skipping the rest of the batch, or will be.
func (s *session) skipping() (skips bool) {
	s.update(func() { skips = s.failed || s.refusal != nil })
	return skips
}

// refuse returns the text to send in place of a refused one. It is a word that cannot parse, so the server does all that
// follows from an error: it aborts the transaction, and skips the rest of the batch. Only its message is replaced.
func (s *session) refuse(err error) (marker string) {
	refusal := s.report(err, "ERROR")
	s.update(func() {
		if s.refusal == nil {
			s.marker, s.refusal = "verbot_refused_"+rand.Text(), refusal
		}
		marker = s.marker
	})
	return marker
}
