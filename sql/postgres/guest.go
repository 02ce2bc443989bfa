package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/sql/postgres/internal/statement"
)

const (
	maxNames = 100_000 // of a session's prepared statements and portals
	maxShown = 2 << 10 // bytes of a statement that the user is shown
)

var syncMessage = []byte{msgSync, 0, 0, 0, 4}

func (s *session) readFromGuest() error {
	if err := s.detectPooler(); err != nil {
		return err
	}
	for {
		if s.in.needsMoreInput() {
			if err := s.server.Out.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := s.in.header()
		if err != nil {
			return err
		}
		switch kind {
		case msgTerminate: // the server hangs up once it has done the rest
			send(s.server.Out, &pgproto3.Terminate{})
			return s.await(func() bool { return false })
		case msgCopyData, msgCopyDone, msgCopyFail, msgFlush:
			if kind == msgCopyDone || kind == msgCopyFail {
				s.update(func() { s.copyInRequests-- })
			}
			err = s.in.forward(s.server.Out, kind, nil, size)
		default:
			err = s.handleGuestMessage(kind, size)
		}
		if err == nil && s.mayRollBack && !s.batchOpen && kind != msgCopyData && kind != msgFlush {
			err = s.rollBackFailed()
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) handleGuestMessage(kind byte, size int) error {
	var copying bool
	canProceed := func() bool { // the previous batch has ended, or waits for the rows of a COPY
		copying = s.copyInRequests > 0
		return copying || !s.awaitingReady
	}
	if s.batchOpen {
		s.update(func() { copying = s.copyInRequests > 0 })
	} else if err := s.await(canProceed); err != nil {
		return err
	}
	switch {
	case copying && kind == msgSync: // which the server would ignore
		return s.in.copy(io.Discard, size)
	case copying:
		return protocolError("rows were expected")
	case !slices.Contains(batchMessageTypes, kind):
		return protocolError(fmt.Sprintf("a message has the unknown type %q", kind))
	}
	// Whether a Query will be skipped decides whether ReadyForQuery is due, and the next transaction needs the saved settings.
	if s.batchOpen && (kind == msgQuery || kind == msgFunctionCall || s.saving && kind != msgSync) {
		s.saving = false
		if err := s.waitForPending(); err != nil {
			return err
		}
	}
	if err := s.beginBatch(); err != nil {
		return err
	}
	switch {
	case kind == msgSync:
		if !s.isSkipping() {
			sc := s.newScript(kind, false)
			sc.finish()
			s.sendParts(sc, nil)
		}
		s.endBatch()
		_, _ = s.server.Out.Write(syncMessage) // Flush reports the error
		return s.in.copy(io.Discard, size)
	case s.isSkipping():
		return s.in.copy(io.Discard, size)
	case kind == msgBind:
		return s.handleBind(size)
	case size > maxMessage:
		s.sendFailing(kind, refusalError(fmt.Sprintf("the message is longer than the limit of %d MiB", maxMessage>>20)))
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
	return s.handleBuffered(kind, body)
}

// handleBuffered judges and sends a message that has been read into memory.
func (s *session) handleBuffered(kind byte, body []byte) error {
	// Like the server, this takes a text to end at its first zero.
	first, rest, ended := bytes.Cut(body, []byte{0})
	valid := ended
	switch kind {
	case msgFunctionCall:
		valid = len(body) >= 4
	case msgQuery:
		valid = ended && len(rest) == 0
	case msgClose, msgDescribe:
		valid = ended && len(first) > 0
	}
	if !valid {
		return protocolError("a message is malformed")
	}
	var err error
	switch kind {
	case msgQuery:
		err = s.handleQuery(body)
	case msgFunctionCall:
		err = s.handleFunctionCall(body)
	case msgParse:
		err = s.handleParse(truncateName(string(first)), body, rest)
	case msgExecute:
		err = s.handleExecute(truncateName(string(first)), body)
	case msgDescribe:
		err = s.handleDescribe(first[0], truncateName(string(first[1:])), body)
	case msgClose:
		err = s.handleClose(first[0], truncateName(string(first[1:])), body)
	}
	if refused, ok := errors.AsType[messageError](err); ok {
		s.sendFailing(kind, refused.error)
		return nil
	}
	return err
}

// judge plans the statements of a message. It returns their verdict, and an empty script for them.
func (s *session) judge(kind byte, what *prepared) (*ruledPlan, *script) {
	sc := s.newScript(kind, s.mayWrite(what))
	s.locked = !sc.mayWrite
	r := s.planAndRule(what, s.catalog)
	sc.hasEffects = slices.ContainsFunc(r.actions, hasEffects)
	return r, sc
}

func (s *session) handleQuery(body []byte) error {
	text := string(body[:len(body)-1])
	what := s.parseText(text)
	r, sc := s.judge(msgQuery, what)
	if s.isSkipping() {
		return nil
	}
	sc.alone = len(what.statements) == 1
	if s.shared {
		sc.err = s.keepSources(text, what.statements, r.plan)
	}
	for i := range what.statements {
		sc.addGuestStatement(i, &what.statements[i], &r.statements[i])
	}
	sc.finish()
	if err := s.decide(what, r, sc, true); err != nil {
		return messageError{err}
	}
	return s.sendQuery(sc, body, what.statements)
}

func (s *session) parseText(text string) *prepared {
	var why string
	s.update(func() { why = s.whyAmbiguous(text, s.settings) })
	var p *prepared
	if why == "" {
		p = &prepared{statements: statement.Read(text, nil), cacheable: len(text) <= statement.MaxCachedText}
	} else {
		p = unknownPrepared(why)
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

func (s *session) checkNameLimit(names int) error {
	if names > 0 && len(s.prepared)+len(s.portals)+names > maxNames {
		return refusalError(fmt.Sprintf("the connection has %d prepared statements and portals, which is the limit", maxNames))
	}
	return nil
}
