package postgres

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"verbot/protocols"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A serverSide follows the server's state by its messages, and passes them on to the guest.
type serverSide struct {
	proxy  protocols.Session
	server *protocols.Server
	out    protocols.Sink // to the guest
	// midMessage says that the guest has received only a part of a message, so that no error can be sent to it.
	midMessage bool

	// Both goroutines use the rest, under mu.
	mu           sync.Mutex
	stateChanged sync.Cond
	status       byte
	settings     map[string]string
	// saved has the settings that each transaction behind a pooler is given.
	saved map[string]string
	// pending has the steps of the batch that the server has not completed.
	pending []step
	// serverTxn is the transaction after the steps that the server has completed.
	serverTxn     transaction
	awaitingReady bool
	// batchFailed says that the server skips the rest of the batch.
	batchFailed bool
	// internalBatch says that the batch is verbot's own, so that the guest sees nothing of it. internalRows collects its rows.
	internalBatch bool
	internalRows  []string
	// copyInRequests counts the server's CopyInResponses, less the guest's CopyDones and CopyFails, which may come first.
	copyInRequests int
	// greeting says that the guest still waits for its first ReadyForQuery. It gets that of verbot's first batch.
	greeting bool
	// refusalMarker is the word that the server has been sent in place of a refused statement. refusal replaces the error that it causes.
	refusalMarker string
	refusal       *pgproto3.ErrorResponse
	endErr        error
}

func (s *serverSide) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.stateChanged.Broadcast()
}

// await returns once the server's responses have made a condition true.
func (s *serverSide) await(condition func() bool) error {
	if err := s.server.Out.Flush(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !condition() && s.endErr == nil {
		s.stateChanged.Wait()
	}
	return s.endErr
}

func (s *serverSide) readFromServer() error {
	in := newReader(s.server.Conn)
	guestRows := false // the server is sending rows for the guest, which are forwarded unread
	for {
		if in.needsMoreInput() {
			if err := s.out.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := in.header()
		if err != nil {
			return err
		}
		if kind != msgDataRow && kind != msgCopyData {
			guestRows = false
		} else if !guestRows {
			s.update(func() { guestRows = !s.hidesResponse() })
		}
		var body []byte
		var w io.Writer = s.out
		if !guestRows {
			body, err = in.body(min(size, bytesToInspect(kind)))
			if err != nil {
				return err
			}
			if !s.handleServerMessage(kind, body, len(body) == size) {
				w = io.Discard
			}
		}
		s.midMessage = true
		if err := in.forward(w, kind, body, size-len(body)); err != nil {
			return err
		}
		s.midMessage = false
	}
}

// bytesToInspect returns how many bytes of a server's message verbot needs.
func bytesToInspect(kind byte) int {
	switch kind {
	case msgDataRow:
		return maxMessage
	case msgReadyForQuery, msgParameterStatus, msgErrorResponse: // an error quotes what it likes, but its message comes early
		return 64 << 10
	default:
		return 0
	}
}

// hidesResponse reports whether the server is responding to a statement of verbot's. The caller holds mu.
func (s *serverSide) hidesResponse() bool {
	return s.internalBatch || len(s.pending) > 0 && s.pending[0].hidden
}

// handleServerMessage updates the session from a server's message, and reports whether the guest gets that message.
func (s *serverSide) handleServerMessage(kind byte, body []byte, whole bool) (passes bool) {
	var instead []pgproto3.Message
	s.update(func() {
		var current step
		if len(s.pending) > 0 && !s.internalBatch {
			current = s.pending[0]
		}
		passes = !s.hidesResponse()
		switch {
		case kind == msgNotification:
			passes = true
		case kind == msgNoticeResponse:
			passes = passes && !current.quiet || current.beforeEnd // which may run the guest's deferred triggers
		case kind == msgParameterStatus:
			passes = s.handleParameterStatus(body)
		case kind == msgReadyForQuery && len(body) == 1:
			passes, instead = s.handleReadyForQuery(body[0])
		case kind == msgErrorResponse:
			if current.beforeEnd {
				s.serverTxn.inBlock, s.serverTxn.wrapped = false, true
			}
			passes, instead = s.handleError(body, whole, current.positionShift)
		case kind == msgDataRow:
			passes = passes || current.tag != "" // it replaces a statement of the guest's
			instead = s.handleRow(body, current)
		case kind == msgCopyInResponse:
			s.copyInRequests++
		case strings.IndexByte(string(current.doneOn), kind) >= 0:
			s.pending, s.serverTxn = s.pending[1:], current.txn
			if current.tag != "" {
				instead = []pgproto3.Message{&pgproto3.CommandComplete{CommandTag: []byte(current.tag)}}
			}
		}
	})
	for _, m := range instead {
		send(s.out, m)
	}
	return passes && instead == nil
}

// handleParameterStatus holds back the reports of a setting that verbot keeps for the guest, which changes with each transaction.
func (s *serverSide) handleParameterStatus(body []byte) (passes bool) {
	var setting pgproto3.ParameterStatus
	if setting.Decode(body) != nil {
		return true
	}
	repeated := s.settings[setting.Name] == setting.Value // as servers before 14 do
	s.settings[setting.Name] = setting.Value
	_, kept := s.saved[strings.ToLower(setting.Name)]
	return !kept && !repeated
}

func (s *serverSide) handleReadyForQuery(status byte) (passes bool, instead []pgproto3.Message) {
	passes = !s.internalBatch || s.greeting
	if passes && s.serverTxn.resume(status).wrapped {
		instead = []pgproto3.Message{&pgproto3.ReadyForQuery{TxStatus: statusIdle}}
	}
	if status == statusIdle {
		s.serverTxn = transaction{}
	}
	s.status = status
	s.copyInRequests = 0
	s.awaitingReady, s.internalBatch, s.greeting = false, false, false
	s.proxy.Idle()
	return passes, instead
}

func (s *serverSide) handleError(body []byte, whole bool, shift int) (passes bool, instead []pgproto3.Message) {
	s.batchFailed, s.copyInRequests = true, 0
	var report pgproto3.ErrorResponse
	isRead := whole && report.Decode(body) == nil
	switch {
	case s.internalBatch: // the guest is only told why its connection ends, as when a pooler has no backend for it
		return isRead && (report.Severity == "FATAL" || strings.HasPrefix(report.Code, "08")), nil
	case s.refusal != nil && bytes.Contains(body, []byte(s.refusalMarker)):
		return false, []pgproto3.Message{s.refusal}
	case isRead && shift != 0 && report.Position > 0:
		report.Position = max(report.Position-int32(shift), 0)
		return false, []pgproto3.Message{&report}
	default:
		return true, nil
	}
}

func (s *serverSide) handleRow(body []byte, current step) (reports []pgproto3.Message) {
	var row pgproto3.DataRow
	if row.Decode(body) != nil || len(row.Values) == 0 {
		return nil
	}
	if s.internalBatch || current.collectsRows {
		s.internalRows = append(s.internalRows, string(row.Values[0]))
	}
	if current.result != nil {
		*current.result = bytes.Clone(row.Values[0])
	}
	for i, setting := range current.saves[:min(len(current.saves), len(row.Values))] {
		value := row.Values[i]
		if setting.sessionValue != nil {
			value = *setting.sessionValue
		}
		reports = append(reports, s.save(setting.Name, value)...)
	}
	return reports
}
