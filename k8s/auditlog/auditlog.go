// Package auditlog reads the audit log of a Kubernetes API server as a recording of requests.
package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"verbot/internal/analysis/jsonstream"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
)

const maxLine = 32 << 20

// marks finds a list of events, or one event. No text within a JSON string matches, since its quotes are escaped.
var marks = protocols.LazyRegexp(`("EventList"|"items"\s*:\s*\[)|"auditID"\s*:`)

// Find returns the offset of the first mark of an audit log in the start of a file, or -1.
func Find(start []byte) int {
	if at := marks().FindIndex(start); at != nil {
		return at[0]
	}
	return -1
}

// Read yields the requests of a file in whose start Find has found a mark. It may have an event on each line, or JSON documents.
func Read(in io.Reader, start []byte, name string) iter.Seq2[*spec.LoggedRequest, error] {
	isList := marks().FindSubmatch(start)[1] != nil
	firstLine, _, _ := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
	if isList || firstLine[0] == '[' || string(bytes.TrimSpace(firstLine)) == "{" {
		return requestsOf(eventDocuments(in))
	}
	return requestsOf(eventLines(in, name))
}

// An event is one of audit.k8s.io/v1.
type event struct {
	AuditID, Stage, Verb, RequestURI string
	RequestReceivedTimestamp         time.Time
	ImpersonatedUser                 *struct {
		Username, UID string
		Groups        []string
		Extra         map[string][]string
	}
	ObjectRef      struct{ Name string }
	ResponseStatus struct{ Code int }
	RequestObject  json.RawMessage
}

func (e *event) isRequest() bool { return e.Verb != "" && e.RequestURI != "" }

// eventLines reads an event from each line, as the server's log has them.
func eventLines(in io.Reader, name string) iter.Seq2[*event, error] {
	return func(yield func(*event, error) bool) {
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, maxLine)
		for number := 1; lines.Scan(); number++ {
			if len(bytes.TrimSpace(lines.Bytes())) == 0 {
				continue
			}
			e := new(event)
			err := json.Unmarshal(lines.Bytes(), e)
			if err != nil || !e.isRequest() {
				e, err = nil, &trace.LineError{Path: name, Line: number, Err: errors.New("the line is cut short or is not an audit event")}
			}
			if !yield(e, err) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, fmt.Errorf("a line is longer than the limit of %d MiB", maxLine>>20))
		} else if err != nil {
			yield(nil, err)
		}
	}
}

// eventDocuments reads one JSON value after another: an EventList, an array of events, or an event.
func eventDocuments(in io.Reader) iter.Seq2[*event, error] {
	return func(yield func(*event, error) bool) {
		s := jsonstream.NewDecoder(in)
		var err error
		for err == nil {
			var open json.Token
			open, err = s.Token()
			if errors.Is(err, io.EOF) {
				return
			} else if err == nil {
				err = eventReader{s, yield}.document(open)
			}
		}
		if err = s.WalkError(err); err != nil {
			yield(nil, err)
		}
	}
}

// An eventReader yields the events of a stream.
type eventReader struct {
	jsonstream.Decoder
	yield func(*event, error) bool
}

// document reads the value whose first token has been read.
func (r eventReader) document(open json.Token) error {
	if open == json.Delim('[') {
		return r.Each(open, r.item)
	}
	// Only its members tell a list from an event. A list's items are too many to keep.
	members := map[string]json.RawMessage{}
	err := r.Each(open, func(name string) error {
		if name == "items" {
			return r.Enter(r.item)
		}
		var value json.RawMessage
		err := r.Decode(&value)
		members[name] = value
		return err
	})
	if err != nil || members["auditID"] == nil {
		return err
	}
	whole, _ := json.Marshal(members) // they have just been read as JSON
	e := new(event)
	return r.emit(e, json.Unmarshal(whole, e))
}

func (r eventReader) item(string) error {
	e := new(event)
	return r.emit(e, r.Decode(e))
}

// emit yields an event, or a *trace.SkipError if the JSON that it was decoded from is valid and something else.
func (r eventReader) emit(e *event, err error) error {
	if err != nil && !jsonstream.IsTypeError(err) {
		return err
	}
	if err != nil || !e.isRequest() {
		e, err = nil, &trace.SkipError{Err: fmt.Errorf("what ends at byte %d is not an audit event", r.InputOffset())}
	}
	if !r.yield(e, err) {
		return jsonstream.ErrStop
	}
	return nil
}

// methods has the verbs that are not the name of their method. The verb of a path outside the resources always is.
var methods = map[string]string{
	"list": http.MethodGet, "watch": http.MethodGet, "proxy": http.MethodGet, "connect": http.MethodGet,
	"create": http.MethodPost, "update": http.MethodPut, "deletecollection": http.MethodDelete,
}

func (e *event) request() *spec.LoggedRequest {
	req := protocols.Request{Method: cmp.Or(methods[e.Verb], strings.ToUpper(e.Verb)), Header: http.Header{}}
	req.Path, req.Query = protocols.SplitTarget(e.RequestURI)
	if len(e.RequestObject) > 0 && string(e.RequestObject) != "null" {
		req.Body = e.RequestObject
	} else {
		req.Partial = slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, req.Method)
	}
	if as := e.ImpersonatedUser; as != nil {
		req.Header.Set("Impersonate-User", as.Username)
		for _, group := range as.Groups {
			if group != "system:authenticated" && !strings.HasPrefix(group, "system:serviceaccounts") { // which the server adds
				req.Header.Add("Impersonate-Group", group)
			}
		}
		if as.UID != "" {
			req.Header.Set("Impersonate-Uid", as.UID)
		}
		for name, values := range as.Extra {
			req.Header["Impersonate-Extra-"+name] = values
		}
	}
	return &spec.LoggedRequest{Request: req, Time: e.RequestReceivedTimestamp, Status: e.ResponseStatus.Code, ObjectName: e.ObjectRef.Name}
}
