package postgres

// The types of a client's messages. The two sides use some of the same letters for different things.
const (
	askQuery     = 'Q'
	askCall      = 'F'
	askParse     = 'P'
	askBind      = 'B'
	askExecute   = 'E'
	askDescribe  = 'D'
	askClose     = 'C'
	askSync      = 'S'
	askFlush     = 'H'
	askTerminate = 'X'
	askPassword  = 'p'
)

// commands are those that belong to a batch.
var commands = []byte{askQuery, askCall, askParse, askBind, askExecute, askDescribe, askClose, askSync}

// Those of COPY's rows, which either side may send.
const (
	copyData = 'd'
	copyDone = 'c'
	copyFail = 'f'
)

// The types of a server's messages.
const (
	saidReady        = 'Z'
	saidError        = 'E'
	saidNotice       = 'N'
	saidRow          = 'D'
	saidSetting      = 'S'
	saidNotification = 'A'
	saidCopyIn       = 'G'
)

// An ending has the types of the messages by which a server says that it has done a step.
type ending string

const (
	parsed    ending = "1"
	bound     ending = "2"
	closed    ending = "3"
	completed ending = "C"
	executed  ending = "CIs" // completed, empty, or suspended
	described ending = "Tn"  // with rows, or without
)

// The states of a transaction that the server reports.
const (
	idle    = 'I'
	aborted = 'E'
)
