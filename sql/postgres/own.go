package postgres

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// answerLife is how long an answer about the catalogs is used again.
	answerLife = time.Minute
	// maxAnswers bounds those that a session remembers, since the guest chooses what is asked about.
	maxAnswers = 1024
	// askTimeout bounds a question on a second connection, for which a pooler may have no backend.
	askTimeout = 10 * time.Second
)

var errNoAnswer = errors.New("the server gave no answer")

func randomName() string { return "verbot_" + rand.Text() }

// own runs statements of verbot's as a batch of their own, and returns the first value of each row, or nil if one fails.
// The guest sees nothing of them.
func (s *session) own(statements ...string) (rows []string, err error) {
	var guestFailed bool
	s.update(func() {
		guestFailed = s.failed
		s.running, s.muted, s.failed, s.rows = true, true, false, []string{}
	})
	if guestFailed { // perhaps in a statement of verbot's, whose portal is then still open
		s.scratchName = randomName()
	}
	for _, text := range statements {
		s.sendOwn(text)
	}
	s.send(s.server.Out, &pgproto3.Sync{})
	err = s.await(func() bool { return !s.running })
	s.update(func() {
		if !s.failed {
			rows = s.rows
		}
		s.failed, s.rows = guestFailed, nil
	})
	if rows == nil { // the server may still have the name
		s.scratchName = randomName()
	}
	return rows, err
}

// rollBackFailed rolls back a block of verbot's that an error has left open. The guest has been told that it is in none.
func (s *session) rollBackFailed() error {
	var txn transaction
	var running bool
	err := s.await(func() bool {
		txn, running = s.reached.resume(s.status), s.running
		return !running || s.copies > 0
	})
	if err != nil || running || !txn.wrapped {
		return err
	}
	statements := []string{"ROLLBACK"}
	for _, loaded := range txn.loaded {
		statements = append(statements, "DEALLOCATE "+quoteName(loaded.name))
	}
	rows, err := s.own(statements...)
	if err == nil && rows == nil {
		return objection("the server would not roll back a failed statement")
	}
	return err
}

// learnBackend finds out whether the connection has a backend to itself. A pooler has to make up the key for cancelling,
// so its process id is not the backend's. Without an answer, the connection counts as pooled.
func (s *session) learnBackend() error {
	s.pooled = true
	rows, err := s.own(slices.Concat([]string{"SELECT pg_catalog.pg_backend_pid()"}, pathQueries)...)
	if err != nil || len(rows) == 0 {
		s.scope.Path = nil
		return err
	}
	pid := binary.BigEndian.Uint32([]byte(s.server.Key))
	s.pooled = rows[0] != strconv.FormatUint(uint64(pid), 10)
	s.notePath(rows[1:], true)
	s.atLogin = s.savedSettings()
	s.update(func() { s.atLogin["session_authorization"] = s.settings["session_authorization"] })
	return nil
}

// pathSettings decide where a name without a schema is looked up, and pathQueries return their values and then the schemas.
var (
	pathSettings = []string{"role", "search_path"}
	pathQueries  = []string{
		"SELECT " + currentSetting(pathSettings[0]),
		"SELECT " + currentSetting(pathSettings[1]),
		"SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))",
	}
)

// learnPath asks where names without a schema are looked up.
func (s *session) learnPath() error {
	var statements []string
	if s.pooled && !s.txn.configured && (s.mode != writesAllowed || s.customised) {
		saved := s.savedSettings()
		for _, name := range inOrder(saved) {
			if slices.Contains(pathSettings, name) || name == "session_authorization" {
				statements = append(statements, setConfig(name, saved[name]))
			}
		}
	}
	rows, err := s.own(slices.Concat(statements, pathQueries)...)
	s.notePath(rows[min(len(rows), len(statements)):], !s.txn.inBlock)
	return err
}

// notePath takes the rows of pathQueries. lasting says that they were read outside a transaction.
func (s *session) notePath(rows []string, lasting bool) {
	if len(rows) < len(pathSettings) {
		s.scope.Path = nil
		return
	}
	if s.pooled && lasting {
		s.update(func() {
			for i, name := range pathSettings {
				s.save(name, []byte(rows[i]))
			}
		})
	}
	s.scope.Path = rows[len(pathSettings):]
	if len(s.scope.Path) == 0 {
		s.scope.Path = []string{"pg_catalog"}
	}
}

type answer struct {
	value string
	err   error
	at    time.Time
	batch uint64
}

// ask returns the one value of a query about the catalogs. A failure is remembered for this batch only.
func (s *session) ask(query string) (string, error) {
	known, found := s.answers[query]
	if found && (known.batch == s.batch || known.err == nil && time.Since(known.at) < answerLife) {
		return known.value, known.err
	}
	if len(s.answers) == maxAnswers {
		clear(s.answers)
	}
	value, err := s.query(query)
	s.answers[query] = answer{value, err, time.Now(), s.batch}
	return value, err
}

// query uses the guest's own connection where it can: behind a pooler, the guest may hold the last backend.
func (s *session) query(query string) (string, error) {
	// The guest has chosen the search path, and could have put operators in it.
	const safePath = "pg_catalog, pg_temp"
	inTransaction := s.txn.inBlock || s.txn.wrapped
	if !inTransaction && !s.sent {
		rows, err := s.own(setConfig("search_path", safePath), query)
		return onlyRow(rows[min(len(rows), 1):], err)
	}
	// In a transaction a query fixes the snapshot, so a second connection is better where one is likely to be had.
	canInterrupt := inTransaction && !s.txn.aborted
	if !canInterrupt || !s.pooled {
		ctx, cancel := context.WithTimeout(s.ctx, askTimeout)
		defer cancel()
		if value, err := s.server.Query(ctx, query); err == nil || !canInterrupt {
			return value, err
		}
	}
	savepoint := randomName()
	return onlyRow(s.aside("SAVEPOINT "+savepoint, setLocal("search_path", safePath), query, "ROLLBACK TO "+savepoint,
		"RELEASE "+savepoint))
}

func onlyRow(rows []string, err error) (string, error) {
	if err != nil || len(rows) != 1 {
		return "", errors.Join(errNoAnswer, err)
	}
	return rows[0], nil
}

// aside runs statements of verbot's in the guest's transaction, and waits for their rows. If one fails, so does the transaction.
func (s *session) aside(statements ...string) (rows []string, err error) {
	if !s.sent {
		return s.own(statements...)
	}
	for _, text := range statements {
		s.inject(text, step{txn: s.txn, collects: true})
	}
	err = s.settle()
	s.update(func() {
		if !s.failed {
			rows = s.rows
		}
		s.rows = nil
	})
	return rows, err
}
