package postgres

// The types of a client's messages. The two sides use some of the same letters for different things.
const (
	msgQuery        = 'Q'
	msgFunctionCall = 'F'
	msgParse        = 'P'
	msgBind         = 'B'
	msgExecute      = 'E'
	msgDescribe     = 'D'
	msgClose        = 'C'
	msgSync         = 'S'
	msgFlush        = 'H'
	msgTerminate    = 'X'
	msgPassword     = 'p'
)

// batchMessageTypes are the types that belong to a batch.
var batchMessageTypes = []byte{msgQuery, msgFunctionCall, msgParse, msgBind, msgExecute, msgDescribe, msgClose, msgSync}

// Those of COPY's rows, which either side may send.
const (
	msgCopyData = 'd'
	msgCopyDone = 'c'
	msgCopyFail = 'f'
)

// The types of a server's messages.
const (
	msgReadyForQuery   = 'Z'
	msgErrorResponse   = 'E'
	msgNoticeResponse  = 'N'
	msgDataRow         = 'D'
	msgParameterStatus = 'S'
	msgNotification    = 'A'
	msgCopyInResponse  = 'G'
)

// A completion lists the types of the messages with which the server completes a step.
type completion string

const (
	parseComplete    completion = "1"
	bindComplete     completion = "2"
	closeComplete    completion = "3"
	commandComplete  completion = "C"
	executeComplete  completion = "CIs" // completed, empty, or suspended
	describeComplete completion = "Tn"  // with rows, or without
)

// The states of a transaction that the server reports.
const (
	statusIdle    = 'I'
	statusAborted = 'E'
)
