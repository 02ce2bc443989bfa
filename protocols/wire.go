package protocols

import (
	"context"
	"io"
	"net"
)

// A StreamDecoder is a Decoder of a protocol that has a wire of its own, in place of HTTP.
type StreamDecoder interface {
	// Opens reports whether a connection that starts with these 8 bytes is in its protocol.
	Opens(start []byte) bool
	// Serve runs a connection to its end. It has told the guest of the error that it returns.
	Serve(ctx context.Context, guest io.Reader, l Session) error
}

// A Session is what the proxy lends a Wire for one connection. It holds no secret. Its errors are for Failure.
type Session interface {
	// Secure takes TLS off the guest's side, from its next byte on.
	Secure() error
	// Login decides on a connection, and makes it.
	Login(context.Context, Login) (*Server, error)
	// Cancel stops what the session with this key is running.
	Cancel(ctx context.Context, key string)

	// Rule takes statements, which must not change from then on, for a ruling that may be used again and again.
	Rule(Run) Ruling
	// Rest says that no statement is running.
	Rest()

	// Reserve waits until there is room in memory for a message that has to be read whole.
	Reserve(size int) (release func(), err error)
	// Guest is where answers go, scrubbed.
	Guest() Sink
	// Failure returns what the guest may be told of an error.
	Failure(error) Failure
}

// A Ruling is what the policy in force, whichever that is, makes of a Run. It is for one goroutine.
type Ruling interface {
	// Allows and Denies give the verdict. Neither holds where the user would be asked.
	Allows() bool
	Denies() bool
	// Decide gives the verdict on statements that are about to run, asks the user if need be, and records it.
	// A reload that denies them cuts the connection, until the line is told to rest.
	// text is what the guest sent, and is only shown to the user. whole says that no parameter goes with it.
	Decide(text string, whole bool) error
}

// A Run is statements that are to be run.
type Run struct {
	// Statements have no literal and no comment, and are recorded.
	Statements []string
	Actions    []Action
	// Locked says that the connection is kept read-only. WithoutLock are the actions that count only where it is not,
	// or also where it is if they are assumed. WithLock are those that count only where it is.
	Locked                bool
	WithoutLock, WithLock []Action
}

// A Sink buffers messages. Flush must be called at the end of one.
type Sink interface {
	io.Writer
	Flush() error
}

// A Login is the guest's wish for a connection.
type Login struct {
	User, Database string
	// Settings are sent to the server.
	Settings map[string]string
	// Actions are judged first. A reload that denies the first of them cuts the connection.
	Actions []Action
	// Password asks the guest for it.
	Password func() (string, error)
}

// A Server is a connection that has been logged in.
type Server struct {
	Conn net.Conn
	// Out is where messages to it go, past the tripwire.
	Out Sink
	// Settings are those that it has reported, and Key is what a request to cancel must name.
	Settings map[string]string
	Key      string
	// Ask runs a query that changes nothing and gives one value, on another connection with the same login.
	Ask func(ctx context.Context, query string) (string, error)
}

// A Failure is an error in words that are fit for the guest.
type Failure struct {
	// Code is an SQLSTATE. Lines has the message, and then advice.
	Code  string
	Lines []string
}
