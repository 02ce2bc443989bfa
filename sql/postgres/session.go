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

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql/postgres/internal/statement"
)

// A session is one connection. A batch is what the guest sends up to a Sync, or one Query; the server ends it with
// ReadyForQuery. A batch streams, but is not begun until the last has ended, so that it is judged by how the server
// really stands: which names it knows, how it reads text, and whether it is read-only.
type session struct {
	ctx    context.Context
	proxy  protocols.Session
	in     *reader
	out    protocols.Sink
	server *protocols.Server
	// torn says that the guest has been sent a part of a message, so that nothing more can be said to it.
	torn bool

	// These belong to the guest's side.
	*view
	// writing is the ruling on any write, and calling on a call of any function. They give each batch its mode.
	writing, calling protocols.Ruling
	tableProbes      []tableProbe
	// ruled has the rulings on statements that may come again, and answers has the server's to verbot's questions.
	ruled   map[*statement.Statement]*ruled
	answers map[string]answer
	// batch counts them. open says that one has begun that has not been ended, and sent that the server has some of it.
	batch      uint64
	open, sent bool
	// txn is the transaction once all that has been sent has run.
	txn            transaction
	lockCanBeReset bool
	// mayRollBack says that an error in this batch may leave a transaction for verbot to roll back.
	mayRollBack bool
	// ownName is that of verbot's savepoint, and scratchName that of the statement and portal in which it runs its own.
	ownName, scratchName string
	poolerState

	// These are shared with the server's side.
	mu       sync.Mutex
	changed  sync.Cond
	status   byte
	settings map[string]string
	// saved has the settings that each transaction behind a pooler is given.
	saved map[string]string
	// owed has the messages of the batch that the server has not answered, and reached is the transaction after those that it has.
	owed    []step
	reached transaction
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
	// undo is for when it is not. Until the step is sent, it has what the step does to the names.
	undo []rename
	// txn is the transaction once it is done.
	txn transaction

	// hidden says that the guest gets none of its answers but an error, and quiet that it gets no notice.
	hidden, quiet bool
	// closing says that it comes before the end of the transaction. If it fails, verbot rolls that back, as a failed COMMIT would.
	closing bool
	// tag, if it is set, is what the guest is told has been completed.
	tag string
	// shift is how many characters further on an error's position is than in the text that the guest sent.
	shift int
	// saves has the settings whose values its row holds, and collects says that its rows are for verbot.
	saves    []changedSetting
	collects bool
	// result, if it is set, receives the first value of its row.
	result *[]byte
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
	for guestRows := false; ; {
		if in.waiting() {
			if err := s.out.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := in.header()
		if err != nil {
			return err
		}
		if kind != saidRow && kind != copyData {
			guestRows = false
		} else if !guestRows {
			s.update(func() { guestRows = !s.hides() })
		}
		var body []byte
		var w io.Writer = s.out
		if !guestRows { // which need no look
			body, err = in.body(min(size, lookedAt(kind)))
			if err != nil {
				return err
			}
			if !s.note(kind, body, len(body) == size) {
				w = io.Discard
			}
		}
		s.torn = true
		if err := in.pass(w, kind, body, size-len(body)); err != nil {
			return err
		}
		s.torn = false
	}
}

// lookedAt returns how many bytes of a server's message verbot needs.
func lookedAt(kind byte) int {
	switch kind {
	case saidRow:
		return maxMessage
	case saidReady, saidSetting, saidError: // an error quotes what it likes, but its message comes early
		return 64 << 10
	default:
		return 0
	}
}

// hides reports whether the server is answering verbot. The caller holds the lock.
func (s *session) hides() bool { return s.muted || len(s.owed) > 0 && s.owed[0].hidden }

// note follows the server's state by a message of its, and reports whether the guest gets that message.
func (s *session) note(kind byte, body []byte, whole bool) (passes bool) {
	var instead []pgproto3.Message
	s.update(func() {
		var current step
		if len(s.owed) > 0 && !s.muted {
			current = s.owed[0]
		}
		passes = !s.hides()
		switch {
		case kind == saidNotification:
			passes = true
		case kind == saidNotice:
			passes = passes && !current.quiet || current.closing // which may run the guest's deferred triggers
		case kind == saidSetting:
			passes = s.noteSetting(body)
		case kind == saidReady && len(body) == 1:
			passes, instead = s.noteReady(body[0])
		case kind == saidError:
			if current.closing {
				s.reached.inBlock, s.reached.wrapped = false, true
			}
			passes, instead = s.noteError(body, whole, current.shift)
		case kind == saidRow:
			passes = passes || current.tag != "" // it stands in for a statement of the guest's
			instead = s.noteRow(body, current)
		case kind == saidCopyIn:
			s.copies++
		case strings.IndexByte(string(current.answers), kind) >= 0:
			s.owed, s.reached = s.owed[1:], current.txn
			if current.tag != "" {
				instead = []pgproto3.Message{&pgproto3.CommandComplete{CommandTag: []byte(current.tag)}}
			}
		}
	})
	for _, m := range instead {
		s.send(s.out, m)
	}
	return passes && instead == nil
}

// noteSetting holds back the reports of a setting that verbot keeps for the guest, which changes with each transaction.
func (s *session) noteSetting(body []byte) (passes bool) {
	var setting pgproto3.ParameterStatus
	if setting.Decode(body) != nil {
		return true
	}
	repeated := s.settings[setting.Name] == setting.Value // as servers before 14 do
	s.settings[setting.Name] = setting.Value
	_, kept := s.saved[strings.ToLower(setting.Name)]
	return !kept && !repeated
}

func (s *session) noteReady(status byte) (passes bool, instead []pgproto3.Message) {
	passes = !s.muted || s.greeting
	if passes && s.reached.resume(status).wrapped {
		instead = []pgproto3.Message{&pgproto3.ReadyForQuery{TxStatus: idle}}
	}
	if status == idle {
		s.reached = transaction{}
	}
	s.status, s.running, s.copies, s.muted, s.greeting = status, false, 0, false, false
	s.proxy.Idle()
	return passes, instead
}

func (s *session) noteError(body []byte, whole bool, shift int) (passes bool, instead []pgproto3.Message) {
	s.failed, s.copies = true, 0
	var report pgproto3.ErrorResponse
	isRead := whole && report.Decode(body) == nil
	switch {
	case s.muted: // the guest is only told why its connection ends, as when a pooler has no backend for it
		return isRead && (report.Severity == "FATAL" || strings.HasPrefix(report.Code, "08")), nil
	case s.refusal != nil && bytes.Contains(body, []byte(s.marker)):
		return false, []pgproto3.Message{s.refusal}
	case isRead && shift != 0 && report.Position > 0:
		report.Position = max(report.Position-int32(shift), 0)
		return false, []pgproto3.Message{&report}
	default:
		return true, nil
	}
}

func (s *session) noteRow(body []byte, current step) (reports []pgproto3.Message) {
	var row pgproto3.DataRow
	if row.Decode(body) != nil || len(row.Values) == 0 {
		return nil
	}
	if s.muted || current.collects {
		s.rows = append(s.rows, string(row.Values[0]))
	}
	if current.result != nil {
		*current.result = bytes.Clone(row.Values[0])
	}
	for i, setting := range current.saves[:min(len(current.saves), len(row.Values))] {
		value := row.Values[i]
		if setting.sessionValue != nil {
			value = *setting.sessionValue
		}
		reports = append(reports, s.save(setting.Name, value)...)
	}
	return reports
}

// expect notes steps that are about to be sent, and gives out their names.
func (s *session) expect(steps ...step) {
	for i := range steps {
		renames := steps[i].undo
		steps[i].undo = nil
		for _, r := range renames {
			steps[i].undo = append(steps[i].undo, r.apply())
		}
	}
	s.sent = true
	s.update(func() { s.owed = append(s.owed, steps...) })
}

// expectPlain notes a message that leaves the transaction as it is.
func (s *session) expectPlain(answers ending, renames ...rename) {
	s.expect(step{answers: answers, undo: renames, txn: s.txn})
}

// begin opens a batch once the last has ended, unless one is open, and takes back what the server did not do of the last.
func (s *session) begin() error {
	if s.open {
		return nil
	}
	if s.mayRollBack { // which is left to do if the guest has not ended the rows of a COPY that failed
		if err := s.rollBackFailed(); err != nil {
			return err
		}
	}
	var failed bool
	s.update(func() {
		for _, missed := range slices.Backward(s.owed) {
			for _, r := range slices.Backward(missed.undo) {
				r.apply()
			}
		}
		failed, s.txn = s.failed, s.reached.resume(s.status)
		s.owed, s.reached, s.failed, s.refusal, s.copies = nil, s.txn, false, nil, 0
		s.scope.Recoded = !slices.Contains([]string{"UTF8", "SQL_ASCII"}, s.settings["client_encoding"])
	})
	if failed { // the server may still have the name
		s.scratchName = randomName()
	}
	if !s.txn.inBlock {
		clear(s.portals)
	}
	s.mode = s.currentMode()
	s.shared, s.tableRules = s.pooled && s.mode != writesAllowed, s.hasTableRules()
	s.mayRollBack = s.shared
	s.batch++
	s.open, s.sent, s.called, s.saving, s.unnamed = true, false, false, false, nil
	return s.refreshPath()
}

// refreshPath learns the search path again if it may have changed. Inside a transaction a query fixes the snapshot,
// so there it does so only once a function has run.
func (s *session) refreshPath() error {
	mayBeWrong := s.pathStale && s.tableRules
	if s.txn.inBlock {
		if mayBeWrong && s.txn.called && !s.txn.aborted && s.scope.Path == nil {
			return s.learnPath()
		}
		return nil
	}
	if s.scope.Path != nil && !mayBeWrong {
		return nil
	}
	s.pathStale = false
	return s.learnPath()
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
