package postgres

import (
	"cmp"
	"crypto/rand"

	"github.com/jackc/pgx/v5/pgproto3"
)

// own runs statements of verbot's between two batches, and returns the first value of each row, or nil if one fails.
// The guest sees nothing of them, and keeps its unnamed statement.
func (s *session) own(statements ...string) (rows []string, err error) {
	s.update(func() { s.running, s.muted, s.rows = true, true, []string{} })
	s.sendOwn(statements)
	s.send(s.server.Out, &pgproto3.Sync{})
	err = s.await(func() bool { return !s.running })
	s.update(func() {
		if !s.failed {
			rows = s.rows
		}
		s.failed = false
	})
	return rows, err
}

func (s *session) sendOwn(statements []string) {
	name := "verbot_" + rand.Text()
	for _, text := range statements {
		for _, m := range []pgproto3.Message{
			&pgproto3.Parse{Name: name, Query: text}, &pgproto3.Bind{PreparedStatement: name, DestinationPortal: name}, &pgproto3.Execute{Portal: name},
			&pgproto3.Close{ObjectType: 'P', Name: name}, &pgproto3.Close{ObjectType: 'S', Name: name},
		} {
			s.send(s.server.Out, m)
		}
	}
}

// aside runs statements of verbot's inside a batch that has been settled. The guest sees nothing of them.
func (s *session) aside(statements ...string) error {
	s.update(func() { s.muted = true })
	for range statements {
		s.expect(closed)
		s.expect(closed)
	}
	s.sendOwn(statements)
	err := s.settle()
	s.update(func() {
		s.muted = false
		if s.failed {
			err = objection("the server would not run " + statements[0])
		}
	})
	return err
}

// learnPath asks where names without a schema are looked up.
func (s *session) learnPath() (err error) {
	s.scope.Path, err = s.own("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))")
	if s.scope.Path != nil && len(s.scope.Path) == 0 {
		s.scope.Path = []string{"pg_catalog"}
	}
	return err
}

// lock keeps the connection read-only for as long as the policy allows no write unasked, whatever a reload or a function has done.
func (s *session) lock(status byte, isLocked bool) error {
	wants := !s.writing.Allows()
	if kept, err := s.keepLeave(status, wants && !s.writing.Denies()); kept || err != nil {
		return err
	}
	s.locked, s.shaky, s.slipped = wants && isLocked, !s.bornLocked, wants && !isLocked
	if wants && !isLocked && status != aborted || !wants && s.wantsLock && status == idle {
		return s.setLock(wants)
	}
	return nil
}

func (s *session) setLock(on bool) error {
	value, statements := "off", []string{"SET " + lockSetting + " = off"}
	if on {
		value, statements = "on", []string{"SET transaction_read_only = on", "SET " + lockSetting + " = on"}
	}
	if done, err := s.own(statements...); err != nil || done == nil {
		return cmp.Or(err, error(objection("the server would not change "+lockSetting)))
	}
	s.update(func() { s.settings[lockSetting] = value })
	s.wantsLock, s.locked, s.slipped = on, on, false
	return nil
}
