package postgres

import (
	"bytes"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

func (s *session) readFromServer() error {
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
func (s *session) hidesResponse() bool {
	return s.internalBatch || len(s.pending) > 0 && s.pending[0].hidden
}

// handleServerMessage updates the session from a server's message, and reports whether the guest gets that message.
func (s *session) handleServerMessage(kind byte, body []byte, whole bool) (passes bool) {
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
func (s *session) handleParameterStatus(body []byte) (passes bool) {
	var setting pgproto3.ParameterStatus
	if setting.Decode(body) != nil {
		return true
	}
	repeated := s.settings[setting.Name] == setting.Value // as servers before 14 do
	s.settings[setting.Name] = setting.Value
	_, kept := s.saved[strings.ToLower(setting.Name)]
	return !kept && !repeated
}

func (s *session) handleReadyForQuery(status byte) (passes bool, instead []pgproto3.Message) {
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

func (s *session) handleError(body []byte, whole bool, shift int) (passes bool, instead []pgproto3.Message) {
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

func (s *session) handleRow(body []byte, current step) (reports []pgproto3.Message) {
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
