package postgres

import (
	"cmp"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A protocolError says that the guest or the server has broken the wire protocol.
type protocolError string

// A refusalError is a refusal that follows from no rule, such as that of a message over a limit.
type refusalError string

func (e protocolError) Error() string { return string(e) }
func (e refusalError) Error() string  { return string(e) }

// The SQLSTATEs of verbot's own errors.
const (
	insufficientPrivilege = "42501"
	protocolViolation     = "08P01"
	connectionFailure     = "08006"
)

func (s *serverSide) errorResponse(err error, severity string) *pgproto3.ErrorResponse {
	code, message := s.describeError(err)
	return &pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: code, Message: message}
}

func (s *serverSide) describeError(err error) (code, message string) {
	if _, ok := errors.AsType[protocolError](err); ok {
		return protocolViolation, "verbot: " + err.Error()
	}
	if _, ok := errors.AsType[refusalError](err); ok {
		return insufficientPrivilege, "verbot: refused: " + err.Error()
	}
	failure := s.proxy.Describe(err)
	code = cmp.Or(failure.ServerCode, connectionFailure)
	if failure.Refused {
		code = insufficientPrivilege
	}
	return code, strings.Join(failure.Lines, "\n") // drivers show little but the message, so all goes there
}

// A messageError is why one message is refused. Unlike other errors, it leaves the connection usable.
type messageError struct{ error }
