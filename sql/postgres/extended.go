package postgres

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// This file handles the messages of the extended query protocol.

// handleParse refuses a statement that the policy denies outright. The rest is judged when it is bound, and when it is run.
// rest is the message's body after the name.
func (s *session) handleParse(name string, body, rest []byte) error {
	text, _, _ := bytes.Cut(rest, []byte{0})
	p := s.parseText(string(text))
	if len(p.statements) > 1 {
		p = unknownPrepared("a prepared statement cannot hold several")
	}
	// Before the batch has begun, the catalogs can be queried on this connection, and Bind then finds the results cached.
	var server catalog = offlineCatalog{lenient: true}
	if !s.batchSent {
		server = s.catalog
		s.mayWrite(p)
	}
	s.locked = s.mode != writesAllowed
	r := s.planAndRule(p, server)
	if r.Denies() && p.text == "" { // one that cannot be judged without its parameters is left to Bind
		return messageError{r.Decide("", false)}
	}
	if err := s.checkNameLimit(1); err != nil {
		return messageError{err}
	}
	if s.pooled {
		p.parse = slices.Concat([]byte{0}, rest)
		body = p.parse
		if err := s.checkTextLimit(len(body)); err != nil {
			return messageError{err}
		}
	}
	if err := s.sendPreamble(s.newScript(msgParse, false), p, r); err != nil {
		return err
	}
	s.unnamed = p
	s.expectPlain(parseComplete, nameChange{s.prepared, name, p})
	return s.in.forward(s.server.Out, msgParse, body, 0)
}

// handleBind streams the parameters, unless the statement cannot be judged without them.
func (s *session) handleBind(size int) error {
	start, err := s.in.body(min(size, 4<<10))
	if err != nil {
		return err
	}
	portal, after, _ := bytes.Cut(start, []byte{0})
	name, _, ended := bytes.Cut(after, []byte{0})
	if !ended {
		return protocolError("a name is too long")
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
	err = s.admitBind(p)
	if refused, ok := errors.AsType[messageError](err); ok {
		s.sendFailing(msgBind, refused.error)
		return s.in.copy(io.Discard, unread)
	}
	if s.pooled {
		s.loadUnnamed(source)
		start = slices.Concat(start[:len(portalName)+1], start[nameEnd:])
	}
	s.expectPlain(bindComplete, nameChange{s.portals, truncateName(portalName), p})
	return s.in.forward(s.server.Out, msgBind, start, unread)
}

// withParameters reads a statement again, with the values in the body of a Bind.
func withParameters(p *prepared, body []byte) (*prepared, error) {
	var bind pgproto3.Bind
	if bind.Decode(body) != nil {
		return nil, protocolError("a message is malformed")
	}
	params := make([]string, len(bind.Parameters))
	for i, value := range bind.Parameters {
		params[i] = string(value) // text has the same bytes in both formats
	}
	return &prepared{statements: statement.Read(p.text, params), shown: p.shown, parse: p.parse}, nil
}

// admitBind returns a messageError or nil. Binding plans the statement, and planning calls functions that are not volatile.
func (s *session) admitBind(p *prepared) error {
	if err := s.checkNameLimit(1); err != nil {
		return messageError{err}
	}
	r, sc := s.judge(msgBind, p)
	if r.Denies() {
		return messageError{r.Decide("", false)}
	}
	if s.pooled && p.parse == nil {
		return messageError{errNotParsed}
	}
	return s.sendPreamble(sc, p, r)
}

func (s *session) handleDescribe(object byte, name string, body []byte) error {
	if s.pooled && object != 'P' {
		what := s.prepared[name]
		if what == nil || what.parse == nil {
			return messageError{errNotParsed}
		}
		err := s.sendPreamble(s.newScript(msgDescribe, false), what, s.planAndRule(what, offlineCatalog{lenient: true}))
		if err != nil {
			return err
		}
		s.loadUnnamed(what)
		body = []byte{object, 0}
	}
	s.expectPlain(describeComplete)
	return s.in.forward(s.server.Out, msgDescribe, body, 0)
}

const errNotParsed = refusalError("no statement of that name has been parsed on this connection")

func (s *session) handleExecute(portal string, body []byte) error {
	what := s.portals[portal]
	if what == nil || len(what.statements) == 0 { // a cursor, which was judged when it was declared, or an empty statement
		fetch := sql.Use{Verb: "fetch", Effect: protocols.Read, Extent: sql.Handshake}
		what = &prepared{statements: []statement.Statement{{Uses: []sql.Use{fetch}, Fetches: portal}}}
	}
	r, sc := s.judge(msgExecute, what)
	if s.shared && what.statements[0].Prepares != "" && what.parse != nil {
		text, _, _ := bytes.Cut(what.parse[1:], []byte{0})
		sc.err = s.keepSources(string(text), what.statements, r.plan)
	}
	sc.addGuestStatement(0, &what.statements[0], &r.statements[0])
	if err := s.decide(what, r, sc, false); err != nil {
		return messageError{err}
	}
	s.sendParts(sc, body)
	if r.copiesIn {
		return s.waitForPending()
	}
	return nil
}

func (s *session) handleClose(object byte, name string, body []byte) error {
	names := s.portals
	if object != 'P' {
		names = s.prepared
	}
	if object != 'P' && s.pooled {
		body, s.unnamed = []byte{object, 0}, nil
	}
	if object == 'P' && s.shared && s.mayBeOtherClientsCursor(name) { // closing what is not there is no error
		body = slices.Concat([]byte{object}, []byte(randomName()), []byte{0})
	}
	s.expectPlain(closeComplete, nameChange{names, name, nil})
	return s.in.forward(s.server.Out, msgClose, body, 0)
}

// sendPreamble sends what must precede a message that parses, describes or plans a statement, and does not run it.
func (s *session) sendPreamble(sc *script, what *prepared, r *ruledPlan) error {
	if len(what.statements) == 0 {
		return nil
	}
	sc.addPreamble(&what.statements[0], &r.statements[0])
	if sc.err != nil {
		return messageError{sc.err}
	}
	s.sendParts(sc, nil)
	return nil
}
