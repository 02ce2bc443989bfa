package protocols

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net"
)

// A StreamDecoder reads the connections of a protocol that does not run over HTTP.
type StreamDecoder interface {
	// Opening says how its connections are told from others.
	Opening() Opening
	// Serve runs a connection to its end. It has told the guest of the error that it returns.
	Serve(ctx context.Context, guest io.Reader, s Session) error
}

// An Opening is how a connection in a stream protocol starts.
type Opening struct {
	// Recognise looks at the client's first bytes. It is nil if the server speaks first: the protocol then gets
	// the connections on which the client is silent, at hosts for which a rule names it.
	Recognise func(start []byte) Match
	// ALPN is the protocol's name in a TLS handshake, if a client may start with one.
	ALPN string
}

// A Match says whether some first bytes are those of a protocol.
type Match uint8

// The matches.
const (
	NoMatch Match = iota
	NeedMoreBytes
	Matched
)

// A Session is what the proxy offers a StreamDecoder for one connection. It holds no secret. Its errors are for Describe.
//
// A login is Admit and then Connect, with the protocol's own messages in between.
type Session interface {
	// StartTLS takes TLS off the guest's side, from its next byte on.
	StartTLS() error
	// Admit decides whether the guest may have a connection. Nothing is dialled.
	Admit(context.Context, Login) error
	// Connect asks the user if need be, and logs in to the server. The proof may be nil; on ErrPasswordRequired,
	// the decoder gets one from the guest and calls again.
	Connect(context.Context, Proof) (*Server, error)
	// Cancel stops what the session with this key is running.
	Cancel(ctx context.Context, key string)

	// Rule takes statements, which must not change from then on, for a verdict that may be used again and again.
	Rule(Batch) BatchVerdict
	// Idle says that no statement is running.
	Idle()

	// Reserve waits until there is memory for a message that has to be read whole.
	Reserve(size int) (release func(), err error)
	// Guest is where responses go, scrubbed.
	Guest() Sink
	// Describe returns what the guest may be told of an error.
	Describe(error) Failure
}

// A BatchVerdict is what the policy in force, whichever that is, makes of a Batch. It is for one goroutine.
type BatchVerdict interface {
	// Allows and Denies give the verdict. Neither holds where the user would be asked.
	Allows() bool
	Denies() bool
	// Decide gives the verdict on statements that are about to run, asks the user if need be, and records it.
	// A reload that denies them cuts the connection, until the session is idle again.
	// text is what the guest sent, and is only shown to the user. whole says that no parameter goes with it.
	Decide(text string, whole bool) error
}

// A Batch is statements that are to be run.
type Batch struct {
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

// A Login is the guest's request for a connection.
type Login struct {
	User, Database string
	// Client is what the guest's program calls itself, and is shown to the user.
	Client string
	// Settings are sent to the server.
	Settings map[string]string
	// Actions are judged first. A reload that denies the first of them cuts the connection.
	Actions []Action
}

// A Proof shows that the guest knows a password: it is a Password, or the response to a challenge.
type Proof interface {
	Matches(password string) bool
}

// A Password is the Proof that is the password itself.
type Password string

// Matches compares in constant time.
func (p Password) Matches(password string) bool {
	return subtle.ConstantTimeCompare([]byte(p), []byte(password)) == 1
}

// A Server is a connection that has been logged in.
type Server struct {
	Conn net.Conn
	// Out is where messages to it go, past the tripwire. The proxy sets it.
	Out Sink
	// Settings are those that it has reported.
	Settings map[string]string
	// Cancel, if it is set, stops the running statement. Key is what the guest must name to have that done.
	Cancel func(context.Context) error
	Key    string
	// Query, if it is set, runs a query that changes nothing and gives one value, on another connection with the same login.
	Query func(ctx context.Context, query string) (string, error)
}

// The errors of a login.
var (
	ErrPasswordRequired = errors.New("a password is required")
	ErrNoTLS            = errors.New("the server does not offer TLS")
)

// A ServerError is a server's own refusal of a login. Code is in its protocol's terms.
type ServerError struct{ Code, Message string }

func (e *ServerError) Error() string { return e.Message }

// A GuestError is an error whose own text may be shown to the guest. That of any other may hold details of the host.
type GuestError interface {
	error
	SafeForGuest()
}

// A Failure is an error in words that are safe to show to the guest.
type Failure struct {
	// Refused says that verbot has refused. Otherwise the connection has failed, or the server has refused it with ServerCode.
	Refused    bool
	ServerCode string
	// Lines has the message, and then advice.
	Lines []string
}
