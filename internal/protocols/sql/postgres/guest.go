package postgres

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/internal/protocols"
	"verbot/internal/protocols/sql"
	"verbot/internal/protocols/sql/postgres/internal/statement"
)

const (
	maxNames = 100_000 // of a session's prepared statements and portals
	maxShown = 2 << 10 // bytes of a statement that the user is shown
	// maxDoubts bounds the answers that a session remembers, since the guest chooses the functions that are asked about.
	maxDoubts = 1024
)

var syncMessage = []byte{askSync, 0, 0, 0, 4}

func (s *session) fromGuest() error {
	if err := s.learnPath(); err != nil {
		return err
	}
	for {
		if s.in.waiting() {
			if err := s.server.Out.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := s.in.header()
		if err != nil {
			return err
		}
		switch kind {
		case askTerminate: // which the server answers by hanging up once it has done the rest
			s.send(s.server.Out, &pgproto3.Terminate{})
			return s.await(func() bool { return false })
		case copyData, copyDone, copyFail, askFlush:
			if kind == copyDone || kind == copyFail {
				s.update(func() { s.copies-- })
			}
			err = s.in.pass(s.server.Out, kind, nil, size)
		default:
			err = s.command(kind, size)
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) command(kind byte, size int) error {
	var copying bool
	if s.open {
		s.update(func() { copying = s.copies > 0 })
	} else if err := s.await(func() bool { // for the last batch to end, or to call for rows
		copying = s.copies > 0
		return copying || !s.running
	}); err != nil {
		return err
	}
	switch {
	case copying && kind == askSync: // which the server would ignore
		return s.in.copy(io.Discard, size)
	case copying:
		return violation("rows were expected")
	case !slices.Contains(commands, kind):
		return violation(fmt.Sprintf("a message has the unknown type %q", kind))
	}
	if (kind == askQuery || kind == askCall) && s.open { // whether it will be skipped decides whether ReadyForQuery is due
		if err := s.settle(); err != nil {
			return err
		}
	}
	if err := s.begin(); err != nil {
		return err
	}
	switch {
	case kind == askSync:
		s.end()
		_, _ = s.server.Out.Write(syncMessage) // a sink's error stays
		return s.in.copy(io.Discard, size)
	case s.skipping():
		return s.in.copy(io.Discard, size)
	case kind == askBind:
		return s.bind(size)
	case size > maxMessage:
		s.fail(kind, objection(fmt.Sprintf("the message is longer than the limit of %d MiB", maxMessage>>20)))
		return s.in.copy(io.Discard, size)
	}
	if size > s.in.Size() {
		release, err := s.line.Reserve(size)
		if err != nil {
			return err
		}
		defer release()
	}
	body, err := s.in.body(size)
	if err != nil {
		return err
	}
	return s.whole(kind, body)
}

// settle waits until the server has answered what it has been sent of an open batch, or waits for rows.
func (s *session) settle() error {
	s.send(s.server.Out, &pgproto3.Flush{})
	return s.await(func() bool { return len(s.owed) == 0 || s.failed || s.copies > 0 })
}

// end notes that a message that ends the batch is about to be sent.
func (s *session) end() {
	s.open = false
	s.update(func() { s.running = true })
}

// fail sends, in place of a message, one that the server fails on.
func (s *session) fail(kind byte, err error) {
	marker := s.refuse(err)
	if kind == askQuery || kind == askCall {
		s.end()
		s.send(s.server.Out, &pgproto3.Query{String: marker})
	} else {
		s.expect(parsed)
		s.send(s.server.Out, &pgproto3.Parse{Name: marker, Query: marker})
	}
}

// whole judges a message that has been read whole, and sends it as it came.
func (s *session) whole(kind byte, body []byte) error {
	// Like the server, this takes a text to end at its first zero.
	first, rest, ended := bytes.Cut(body, []byte{0})
	if len(body) < 4 && kind == askCall || kind != askCall && (!ended || kind == askQuery && len(rest) > 0) || len(first) == 0 && (kind == askClose || kind == askDescribe) {
		return violation("a message is malformed")
	}
	var what *prepared
	switch text, _, _ := bytes.Cut(rest, []byte{0}); kind {
	case askQuery:
		what = s.read(string(first))
	case askCall:
		what = &prepared{statements: functionCall(binary.BigEndian.Uint32(body))}
	case askParse:
		what = s.read(string(text))
	case askExecute:
		what = cmp.Or(s.portals[key(string(first))], &prepared{}) // any other is a cursor, judged when it was declared
	}
	if err := s.suit(kind, what); err != nil || s.leave.possible && s.skipping() {
		return err
	}
	var p *plan
	var err error
	switch kind {
	case askQuery:
		if p, err = s.decide(what, true); err == nil {
			for _, renames := range p.changes {
				s.expect(completed, renames...)
			}
			s.end()
		}
	case askCall:
		if _, err = s.decide(what, false); err == nil {
			s.end()
		}
	case askParse:
		err = s.parse(key(string(first)), what)
	case askExecute:
		if p, err = s.decide(what, false); err == nil {
			s.expect(executed, slices.Concat(p.changes...)...)
		}
	case askDescribe:
		s.expect(described)
	case askClose:
		names := s.prepared
		if first[0] == 'P' { // a portal, and no statement
			names = s.portals
		}
		s.expect(closed, rename{names, key(string(first[1:])), nil})
	}
	if err != nil {
		s.fail(kind, err)
		return nil
	}
	if err := s.in.pass(s.server.Out, kind, body, 0); err != nil || kind != askExecute || !p.copiesIn {
		return err
	}
	return s.settle()
}

func (s *session) read(text string) *prepared {
	var why string
	s.update(func() { why = s.misread(text, s.settings) })
	var p *prepared
	if why == "" {
		p = &prepared{statements: statement.Read(text, nil), recurs: len(text) <= statement.MaxKept}
	} else {
		p = opaque(why)
	}
	p.shown = text
	if len(text) > maxShown {
		p.shown = strings.Clone(text[:maxShown])
	}
	if slices.ContainsFunc(p.statements, func(s statement.Statement) bool { return s.NeedsParams }) {
		p.text = text
	}
	return p
}

// holds asks the server about a doubt. One that it does not settle stands.
func (s *session) holds(d statement.Doubt) bool {
	if time.Since(s.cleared[d.Query]) < time.Minute {
		return false
	}
	if s.upheld[d.Query] {
		return true
	}
	answer, err := s.server.Ask(s.ctx, d.Query)
	if err == nil && answer == "f" {
		if len(s.cleared) == maxDoubts {
			clear(s.cleared)
		}
		s.cleared[d.Query] = time.Now()
		return false
	}
	if len(s.upheld) < maxDoubts {
		s.upheld[d.Query] = true
	}
	return true
}

// decide gets the verdict on statements that are about to be run. whole says that they have no parameters.
func (s *session) decide(what *prepared, whole bool) (*plan, error) {
	r := s.rule(what, s.holds)
	p, ruling := r.plan, r.Ruling
	if unguarded := s.unguarded(p); unguarded != nil {
		run := p.run(slices.Concat(r.actions, unguarded))
		run.WithLock = slices.Concat(run.WithLock, unguarded)
		ruling = s.line.Rule(run)
	}
	if err := s.roomFor(len(slices.Concat(p.changes...))); err != nil {
		return nil, err
	}
	if err := ruling.Decide(what.shown, whole && len(what.shown) < maxShown); err != nil {
		return nil, err
	}
	*s.view = p.view
	return p, nil
}

func (s *session) roomFor(names int) error {
	if names > 0 && len(s.prepared)+len(s.portals)+names > maxNames {
		return objection(fmt.Sprintf("the connection has %d prepared statements and portals, which is the limit", maxNames))
	}
	return nil
}

// screen keeps from the server what no answer of the user's could allow. The rest is judged when it is run.
func (s *session) screen(p *prepared, holds func(statement.Doubt) bool) error {
	if r := s.rule(p, holds); r.Denies() {
		return r.Decide("", false)
	}
	return nil
}

// parse leaves a statement that cannot be judged without its parameters to bind.
func (s *session) parse(name string, p *prepared) error {
	if len(p.statements) > 1 {
		p = opaque("a prepared statement cannot hold several")
	}
	if p.text == "" {
		if err := s.screen(p, func(statement.Doubt) bool { return false }); err != nil {
			return err
		}
	}
	if err := s.roomFor(1); err != nil {
		return err
	}
	s.expect(parsed, rename{s.prepared, name, p})
	return nil
}

// bind streams the parameters, unless the statement cannot be judged without them.
func (s *session) bind(size int) error {
	start, err := s.in.body(min(size, 4<<10))
	if err != nil {
		return err
	}
	portalName, after, _ := bytes.Cut(start, []byte{0})
	name, _, ended := bytes.Cut(after, []byte{0})
	if !ended {
		return violation("a name is too long")
	}
	portal, p := key(string(portalName)), s.lookUp(string(name))
	if p.text != "" && size <= maxMessage {
		release, err := s.line.Reserve(size)
		if err != nil {
			return err
		}
		defer release()
		start = bytes.Clone(start)
		rest, err := s.in.body(size - len(start))
		if err != nil {
			return err
		}
		var bind pgproto3.Bind
		start = append(start, rest...)
		if bind.Decode(start) != nil {
			return violation("a message is malformed")
		}
		params := make([]string, len(bind.Parameters))
		for i, value := range bind.Parameters {
			params[i] = string(value) // text has the same bytes in both formats
		}
		p = &prepared{statements: statement.Read(p.text, params), shown: p.shown}
	}
	if err := s.suit(askBind, p); err != nil {
		return err
	}
	// Binding plans the statement, and planning calls functions that are not volatile.
	if err = s.roomFor(1); err == nil {
		err = s.screen(p, s.holds)
	}
	if err != nil {
		s.fail(askBind, err)
		return s.in.copy(io.Discard, size-len(start))
	}
	s.expect(bound, rename{s.portals, portal, p})
	return s.in.pass(s.server.Out, askBind, start, size-len(start))
}

// largeObjects has, by OID, the functions that clients call by message.
var largeObjects = map[uint32]string{
	715: "lo_create", 952: "lo_open", 953: "lo_close", 954: "loread", 955: "lowrite", 956: "lo_lseek", 957: "lo_creat", 958: "lo_tell",
	964: "lo_unlink", 1004: "lo_truncate", 3170: "lo_lseek64", 3171: "lo_tell64", 3172: "lo_truncate64",
}

func functionCall(oid uint32) []statement.Statement {
	switch name := largeObjects[oid]; name {
	case "":
		return []statement.Statement{statement.Unknown(fmt.Sprintf("function %d", oid), "a function that is called by its number cannot be told")}
	case "lo_open", "lo_close", "loread", "lo_lseek", "lo_lseek64", "lo_tell", "lo_tell64": // as pg_dump reads large objects
		return []statement.Statement{{Text: name + "(?)", Uses: []sql.Use{{Verb: "select", Effect: protocols.Read, Schema: "pg_catalog", Name: "pg_largeobject"}}}}
	default:
		return statement.Read("SELECT "+name+"()", nil)
	}
}
