package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

const (
	maxNames = 100_000 // of a session's prepared statements and portals
	maxShown = 2 << 10 // bytes of a statement that the user is shown
)

var syncMessage = []byte{askSync, 0, 0, 0, 4}

func (s *session) fromGuest() error {
	if err := s.learnBackend(); err != nil {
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
		if err == nil && s.mayRollBack && !s.open && kind != copyData && kind != askFlush {
			err = s.rollBackFailed()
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
	// Whether a Query will be skipped decides whether ReadyForQuery is due, and the next transaction needs the saved settings.
	if s.open && (kind == askQuery || kind == askCall || s.saving && kind != askSync) {
		s.saving = false
		if err := s.settle(); err != nil {
			return err
		}
	}
	if err := s.begin(); err != nil {
		return err
	}
	switch {
	case kind == askSync:
		if !s.skipping() {
			sc := s.newScript(kind, false)
			sc.finish()
			s.sendParts(sc, nil)
		}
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
		release, err := s.proxy.Reserve(size)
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
	if s.skipping() { // a question of verbot's has failed in the guest's batch
		return
	}
	marker := s.refuse(err)
	if kind == askQuery || kind == askCall {
		s.end()
		s.send(s.server.Out, &pgproto3.Query{String: marker})
	} else {
		s.expectPlain(parsed)
		s.send(s.server.Out, &pgproto3.Parse{Name: marker, Query: marker})
	}
}

// whole judges a message that has been read whole, and sends it as it came.
func (s *session) whole(kind byte, body []byte) error {
	// Like the server, this takes a text to end at its first zero.
	first, rest, ended := bytes.Cut(body, []byte{0})
	if len(body) < 4 && kind == askCall || kind != askCall && (!ended || kind == askQuery && len(rest) > 0) ||
		len(first) == 0 && (kind == askClose || kind == askDescribe) {
		return violation("a message is malformed")
	}
	var err error
	switch kind {
	case askQuery:
		err = s.simpleQuery(body)
	case askCall:
		err = s.call(body)
	case askParse:
		err = s.parse(key(string(first)), body, rest)
	case askExecute:
		err = s.execute(key(string(first)), body)
	case askDescribe:
		err = s.describe(first[0], key(string(first[1:])), body)
	case askClose:
		err = s.close(first[0], key(string(first[1:])), body)
	}
	if refused, is := errors.AsType[rejection](err); is {
		s.fail(kind, refused.error)
		return nil
	}
	return err
}

// A rejection is why one message is refused. Unlike other errors, it leaves the connection usable.
type rejection struct{ error }

// judge plans the statements of a message. It returns their ruling, and an empty script for them.
func (s *session) judge(kind byte, what *prepared) (*ruled, *script) {
	sc := s.newScript(kind, s.mayWrite(what))
	s.locked = !sc.mayWrite
	r := s.rule(what, s)
	sc.hasEffects = slices.ContainsFunc(r.actions, hasEffects)
	return r, sc
}

func (s *session) simpleQuery(body []byte) error {
	text := string(body[:len(body)-1])
	what := s.read(text)
	r, sc := s.judge(askQuery, what)
	if s.skipping() {
		return nil
	}
	sc.alone = len(what.statements) == 1
	if s.shared {
		sc.err = s.keepSources(text, what.statements, r.plan)
	}
	for i := range what.statements {
		sc.run(i, &what.statements[i], &r.statements[i])
	}
	sc.finish()
	if err := s.decide(what, r, sc, true); err != nil {
		return rejection{err}
	}
	return s.sendQuery(sc, body, what.statements)
}

// call passes on a FunctionCall. Like a Query it ends its batch, but it cannot hold a statement of verbot's.
func (s *session) call(body []byte) error {
	what := &prepared{statements: functionCall(binary.BigEndian.Uint32(body))}
	r, sc := s.judge(askCall, what)
	if !sc.txn.inBlock { // a large object is only open inside one, so the call needs no lock
		sc.finish()
	} else {
		sc.prepare(&what.statements[0], &r.statements[0])
		sc.txn.hasEffects = sc.txn.hasEffects || sc.hasEffects
	}
	if err := s.decide(what, r, sc, false); err != nil {
		return rejection{err}
	}
	s.sendParts(sc, nil)
	if sc.parts != nil {
		if err := s.settle(); err != nil {
			return err
		}
	}
	s.end()
	if s.skipping() { // the guest has the error, and waits for the end of the batch
		_, err := s.server.Out.Write(syncMessage)
		return err
	}
	s.update(func() { s.reached = s.txn })
	return s.in.pass(s.server.Out, askCall, body, 0)
}

func (s *session) execute(portal string, body []byte) error {
	what := s.portals[portal]
	if what == nil || len(what.statements) == 0 { // a cursor, which was judged when it was declared, or an empty statement
		fetch := sql.Use{Verb: "fetch", Effect: protocols.Read, Extent: sql.Handshake}
		what = &prepared{statements: []statement.Statement{{Uses: []sql.Use{fetch}, Fetches: portal}}}
	}
	r, sc := s.judge(askExecute, what)
	if s.shared && what.statements[0].Prepares != "" && what.parse != nil {
		text, _, _ := bytes.Cut(what.parse[1:], []byte{0})
		sc.err = s.keepSources(string(text), what.statements, r.plan)
	}
	sc.run(0, &what.statements[0], &r.statements[0])
	if err := s.decide(what, r, sc, false); err != nil {
		return rejection{err}
	}
	s.sendParts(sc, body)
	if r.copiesIn {
		return s.settle()
	}
	return nil
}

// setUp sends what must precede a message that parses, describes or plans a statement, and does not run it.
func (s *session) setUp(sc *script, what *prepared, r *ruled) error {
	if len(what.statements) == 0 {
		return nil
	}
	sc.prepare(&what.statements[0], &r.statements[0])
	if sc.err != nil {
		return rejection{sc.err}
	}
	s.sendParts(sc, nil)
	return nil
}

func (s *session) describe(object byte, name string, body []byte) error {
	if s.pooled && object != 'P' {
		what := s.prepared[name]
		if what == nil || what.parse == nil {
			return rejection{errNotParsed}
		}
		err := s.setUp(s.newScript(askDescribe, false), what, s.rule(what, noServer{lenient: true}))
		if err != nil {
			return err
		}
		s.loadUnnamed(what)
		body = []byte{object, 0}
	}
	s.expectPlain(described)
	return s.in.pass(s.server.Out, askDescribe, body, 0)
}

const errNotParsed = objection("no statement of that name has been parsed on this connection")

func (s *session) close(object byte, name string, body []byte) error {
	names := s.portals
	if object != 'P' {
		names = s.prepared
	}
	if object != 'P' && s.pooled {
		body, s.unnamed = []byte{object, 0}, nil
	}
	if object == 'P' && s.shared && s.mayBeAnothers(name) { // closing what is not there is no error
		body = slices.Concat([]byte{object}, []byte(randomName()), []byte{0})
	}
	s.expectPlain(closed, rename{names, name, nil})
	return s.in.pass(s.server.Out, askClose, body, 0)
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

func (s *session) roomFor(names int) error {
	if names > 0 && len(s.prepared)+len(s.portals)+names > maxNames {
		return objection(fmt.Sprintf("the connection has %d prepared statements and portals, which is the limit", maxNames))
	}
	return nil
}

// parse keeps from the server what no answer of the user's could allow. The rest is judged when it is bound, and when it is run.
// rest is the message's body after the name.
func (s *session) parse(name string, body, rest []byte) error {
	text, _, _ := bytes.Cut(rest, []byte{0})
	p := s.read(string(text))
	if len(p.statements) > 1 {
		p = opaque("a prepared statement cannot hold several")
	}
	// Before the batch has begun, the server can be asked on this connection, and Bind then finds the answers.
	var server catalog = noServer{lenient: true}
	if !s.sent {
		server = s
		s.mayWrite(p)
	}
	s.locked = s.mode != writesAllowed
	r := s.rule(p, server)
	if r.Denies() && p.text == "" { // one that cannot be judged without its parameters is left to Bind
		return rejection{r.Decide("", false)}
	}
	if err := s.roomFor(1); err != nil {
		return rejection{err}
	}
	if s.pooled {
		p.parse = slices.Concat([]byte{0}, rest)
		body = p.parse
		if err := s.roomForText(len(body)); err != nil {
			return rejection{err}
		}
	}
	if err := s.setUp(s.newScript(askParse, false), p, r); err != nil {
		return err
	}
	s.unnamed = p
	s.expectPlain(parsed, rename{s.prepared, name, p})
	return s.in.pass(s.server.Out, askParse, body, 0)
}

// bind streams the parameters, unless the statement cannot be judged without them.
func (s *session) bind(size int) error {
	start, err := s.in.body(min(size, 4<<10))
	if err != nil {
		return err
	}
	portal, after, _ := bytes.Cut(start, []byte{0})
	name, _, ended := bytes.Cut(after, []byte{0})
	if !ended {
		return violation("a name is too long")
	}
	portalName, nameEnd := string(portal), len(portal)+1+len(name)
	source := s.lookUp(string(name))
	p := source
	if p.text != "" && size <= maxMessage {
		release, err := s.proxy.Reserve(size)
		if err != nil {
			return err
		}
		defer release()
		start = bytes.Clone(start)
		rest, err := s.in.body(size - len(start))
		if err != nil {
			return err
		}
		start = append(start, rest...)
		p, err = withParameters(p, start)
		if err != nil {
			return err
		}
	}
	unread := size - len(start)
	if refused, is := errors.AsType[rejection](s.admitBind(p)); is {
		s.fail(askBind, refused.error)
		return s.in.copy(io.Discard, unread)
	}
	if s.pooled {
		s.loadUnnamed(source)
		start = slices.Concat(start[:len(portalName)+1], start[nameEnd:])
	}
	s.expectPlain(bound, rename{s.portals, key(portalName), p})
	return s.in.pass(s.server.Out, askBind, start, unread)
}

// withParameters reads a statement again, with the values in the body of a Bind.
func withParameters(p *prepared, body []byte) (*prepared, error) {
	var bind pgproto3.Bind
	if bind.Decode(body) != nil {
		return nil, violation("a message is malformed")
	}
	params := make([]string, len(bind.Parameters))
	for i, value := range bind.Parameters {
		params[i] = string(value) // text has the same bytes in both formats
	}
	return &prepared{statements: statement.Read(p.text, params), shown: p.shown, parse: p.parse}, nil
}

// admitBind returns a rejection or nil. Binding plans the statement, and planning calls functions that are not volatile.
func (s *session) admitBind(p *prepared) error {
	if err := s.roomFor(1); err != nil {
		return rejection{err}
	}
	r, sc := s.judge(askBind, p)
	if r.Denies() {
		return rejection{r.Decide("", false)}
	}
	if s.pooled && p.parse == nil {
		return rejection{errNotParsed}
	}
	return s.setUp(sc, p, r)
}

// largeObjects has, by OID, the functions that clients call by message.
var largeObjects = map[uint32]string{
	715: "lo_create", 952: "lo_open", 953: "lo_close", 954: "loread", 955: "lowrite", 956: "lo_lseek", 957: "lo_creat", 958: "lo_tell",
	964: "lo_unlink", 1004: "lo_truncate", 3170: "lo_lseek64", 3171: "lo_tell64", 3172: "lo_truncate64",
}

func functionCall(oid uint32) []statement.Statement {
	switch name := largeObjects[oid]; name {
	case "":
		return []statement.Statement{
			statement.Unknown(fmt.Sprintf("function %d", oid), "a function that is called by its number cannot be told"),
		}
	case "lo_open", "lo_close", "loread", "lo_lseek", "lo_lseek64", "lo_tell", "lo_tell64": // as pg_dump reads large objects
		return []statement.Statement{
			{Text: name + "(?)", Uses: []sql.Use{{Verb: "select", Effect: protocols.Read, Schema: "pg_catalog", Name: "pg_largeobject"}}},
		}
	default:
		return statement.Read("SELECT "+name+"()", nil)
	}
}
