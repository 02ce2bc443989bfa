package postgres

import (
	"encoding/binary"
	"fmt"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// handleFunctionCall passes on a FunctionCall. Like a Query it ends its batch, but it cannot hold a statement of verbot's.
func (s *session) handleFunctionCall(body []byte) error {
	what := &prepared{statements: functionCall(binary.BigEndian.Uint32(body))}
	r, sc := s.judge(msgFunctionCall, what)
	if !sc.txn.inBlock { // a large object is only open inside one, so the call needs no lock
		sc.finish()
	} else {
		sc.addPreamble(&what.statements[0], &r.statements[0])
		sc.txn.hasEffects = sc.txn.hasEffects || sc.hasEffects
	}
	if err := s.decide(what, r, sc, false); err != nil {
		return messageError{err}
	}
	s.sendParts(sc, nil)
	if sc.parts != nil {
		if err := s.waitForPending(); err != nil {
			return err
		}
	}
	s.endBatch()
	if s.isSkipping() { // the guest has the error, and waits for the end of the batch
		_, err := s.server.Out.Write(syncMessage)
		return err
	}
	s.update(func() { s.serverTxn = s.txn })
	return s.in.forward(s.server.Out, msgFunctionCall, body, 0)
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
			statement.Unknown(fmt.Sprintf("function %d", oid), "a function that is called by its number cannot be identified"),
		}
	case "lo_open", "lo_close", "loread", "lo_lseek", "lo_lseek64", "lo_tell", "lo_tell64": // as pg_dump reads large objects
		return []statement.Statement{
			{Text: name + "(?)", Uses: []sql.Use{{Verb: "select", Effect: protocols.Read, Schema: "pg_catalog", Name: "pg_largeobject"}}},
		}
	default:
		return statement.Read("SELECT "+name+"()", nil)
	}
}
