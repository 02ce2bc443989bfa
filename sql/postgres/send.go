package postgres

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/sql/postgres/internal/statement"
)

// A sender writes batches to the server, and knows how it will stand once they have run. Only the goroutine that reads
// from the guest uses it.
type sender struct {
	*serverSide
	poolerState
	ctx context.Context
	in  *reader // from the guest

	// batchOpen says that a batch has begun and not ended, and batchSent that the server has been sent some of it.
	batchOpen, batchSent bool
	// txn is the transaction once all that has been sent has run.
	txn transaction
	// mayRollBack says that an error in this batch may leave a transaction for verbot to roll back.
	mayRollBack bool
	// scratchName names the statement and portal in which verbot runs its own SQL.
	scratchName string
}

// textOf returns one statement of a message as the guest wrote it, with the semicolon and the blanks before it.
func textOf(text string, statements []statement.Statement, i int) string {
	start := 0
	if i > 0 {
		start = statements[i-1].End
	}
	return text[start:cmp.Or(statements[i].End, len(text))]
}

// applyScript gives the session the state that it will have after a script that is about to be sent.
func (s *sender) applyScript(sc *script) {
	s.txn = sc.txn
	s.saving = s.saving || sc.saves
	for _, p := range sc.parts {
		s.mayRollBack = s.mayRollBack || p.step.beforeEnd || p.step.txn.wrapped
		s.hasChangedSettings = s.hasChangedSettings || p.step.saves != nil
	}
	if sc.released != nil {
		s.update(func() {
			for _, name := range sc.released {
				delete(s.saved, name)
			}
		})
	}
}

// sendQuery sends a script as one Query, which no pooler can split.
func (s *sender) sendQuery(sc *script, body []byte, statements []statement.Statement) error {
	s.applyScript(sc)
	s.unnamed = nil
	if sc.isPlain() {
		for _, p := range sc.parts {
			p.step.doneOn = commandComplete
			s.expect(p.step)
		}
		s.endBatch()
		return s.in.forward(s.server.Out, msgQuery, body, 0)
	}

	const separator = "\n;" // the line break ends a comment
	original := string(body[:len(body)-1])
	var text strings.Builder
	shift := 0 // how many characters more than the guest wrote stand before the next part
	for i := range sc.parts {
		p := &sc.parts[i]
		p.step.doneOn, p.step.positionShift = commandComplete, shift
		if p.text == "" {
			text.WriteString(textOf(original, statements, p.guest))
			continue
		}
		added := p.text + "; "
		if i > 0 {
			added = separator + added
		}
		text.WriteString(added)
		shift += utf8.RuneCountInString(added)
		if p.guest >= 0 {
			shift -= utf8.RuneCountInString(textOf(original, statements, p.guest))
		}
	}
	// A syntax error comes before any statement has run, so verbot's take the shift of the guest's next one.
	for i := len(sc.parts) - 2; i >= 0; i-- {
		if sc.parts[i].guest < 0 {
			sc.parts[i].step.positionShift = sc.parts[i+1].step.positionShift
		}
	}
	for _, p := range sc.parts {
		s.expect(p.step)
	}
	s.endBatch()
	send(s.server.Out, &pgproto3.Query{String: text.String()})
	return nil
}

// sendParts sends a script in the extended protocol. execute is the body of the guest's Execute, if it has a part in it.
func (s *sender) sendParts(sc *script, execute []byte) {
	s.applyScript(sc)
	for _, p := range sc.parts {
		p.step.doneOn = executeComplete
		if p.text != "" {
			s.inject(p.text, p.step)
			continue
		}
		s.expect(p.step)
		_ = s.in.forward(s.server.Out, msgExecute, execute, 0) // Flush reports the error
	}
}

// inject sends a statement of verbot's inside the guest's batch. Of its responses, the guest gets an error, or the step's tag.
func (s *sender) inject(text string, st step) {
	st.doneOn, st.hidden = executeComplete, true
	closing := step{doneOn: closeComplete, hidden: true, txn: st.txn}
	s.expect(st, closing, closing)
	s.sendInternal(text)
}

// sendInternal sends the messages that run a statement of verbot's. Without a pooler, the guest's unnamed statement has to stay.
func (s *sender) sendInternal(text string) {
	name := s.scratchName
	if s.pooled {
		name = ""
	}
	send(s.server.Out, &pgproto3.Parse{Name: name, Query: text})
	send(s.server.Out, &pgproto3.Bind{PreparedStatement: name, DestinationPortal: s.scratchName})
	send(s.server.Out, &pgproto3.Execute{Portal: s.scratchName})
	send(s.server.Out, &pgproto3.Close{ObjectType: 'P', Name: s.scratchName})
	send(s.server.Out, &pgproto3.Close{ObjectType: 'S', Name: name})
	s.unnamed = nil
}
