package replay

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

	"verbot/internal/protocols"
	"verbot/internal/proxy"
	"verbot/internal/trace"
)

const (
	// A request's first event waits for its body through so many later requests, or bytes of their bodies.
	maxWaiting, maxWaitingBytes = 4096, 32 << 20
	// maxRunning is how many requests are remembered whose last event is still to come.
	maxRunning = 1 << 16
)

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

// audited is what an event says beside its request.
type audited struct {
	// name is that of the object, which the server has taken from the body of a create.
	name string
	// mayApply says that it is a patch which may be a server-side apply.
	mayApply bool
}

// eventLines reads an event from each line, as the server's log has them.
func eventLines(in io.Reader, name string) iter.Seq2[*event, error] {
	return func(yield func(*event, error) bool) {
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, maxBody)
		for number := 1; lines.Scan(); number++ {
			if len(bytes.TrimSpace(lines.Bytes())) == 0 {
				continue
			}
			e := new(event)
			err := json.Unmarshal(lines.Bytes(), e)
			if err != nil || e.Verb == "" || e.RequestURI == "" {
				e, err = nil, &trace.LineError{Path: name, Line: number, Err: errors.New("the line is cut short or is not an audit event")}
			}
			if !yield(e, err) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, fmt.Errorf("a line is longer than the limit of %d MiB", maxBody>>20))
		} else if err != nil {
			yield(nil, err)
		}
	}
}

// eventDocuments reads one JSON value after another: an EventList, an array of events, or an event.
func eventDocuments(in io.Reader) iter.Seq2[*event, error] {
	return func(yield func(*event, error) bool) {
		s := newStream(in)
		pass := func(e *event, err error) error {
			if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
				return err
			} else if err != nil || e.Verb == "" || e.RequestURI == "" {
				e, err = nil, note{fmt.Errorf("what ends at byte %d is not an audit event", s.InputOffset())}
			}
			if !yield(e, err) {
				return errStop
			}
			return nil
		}
		item := func(string) error {
			e := new(event)
			return pass(e, s.Decode(e))
		}
		for {
			open, err := s.Token()
			if errors.Is(err, io.EOF) {
				return
			}
			members := map[string]json.RawMessage{}
			err = cmp.Or(err, s.each(open, func(name string) error {
				if open == json.Delim('[') {
					return item("")
				} else if name == "items" {
					return s.enter(item)
				}
				var value json.RawMessage
				err := s.Decode(&value)
				members[name] = value
				return err
			}))
			if e := new(event); err == nil && members["auditID"] != nil {
				whole, _ := json.Marshal(members) // they have just been read as JSON
				err = pass(e, json.Unmarshal(whole, e))
			}
			if err != nil {
				if err = s.explain(err); err != nil {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// requestsOf yields one item for all the events of a request, in the order of their first ones.
func requestsOf(events iter.Seq2[*event, error]) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		var waiting []*event
		size := 0
		// Clients may choose the id, so it does not tell requests apart by itself. Half are forgotten when there are too many.
		running, older := map[string]*event{}, map[string]*event{}
		release := func(all bool) bool {
			for len(waiting) > 0 && (all || waiting[0].Stage != "RequestReceived" || len(waiting) > maxWaiting || size > maxWaitingBytes) {
				e := waiting[0]
				item := e.item()
				size -= len(e.RequestObject)
				if *e, waiting[0], waiting = (event{}), nil, waiting[1:]; !yield(item, nil) {
					return false
				}
			}
			return true
		}
		for e, err := range events {
			if err != nil {
				if !IsNote(err) && !release(true) || !yield(nil, err) {
					return
				}
				continue
			}
			key := e.AuditID + " " + e.Verb + " " + e.RequestURI
			first := cmp.Or(running[key], older[key])
			switch {
			case first == nil || e.Stage == "RequestReceived" || e.AuditID == "":
				first, waiting, size = e, append(waiting, e), size+len(e.RequestObject)
			case first.Verb != "": // it is still waiting
				size += len(e.RequestObject) - len(first.RequestObject)
				*first = *e
			}
			if delete(older, key); e.Stage != "RequestReceived" && e.Stage != "ResponseStarted" {
				delete(running, key)
			} else if running[key] = first; len(running) == maxRunning/2 {
				running, older = map[string]*event{}, running
			}
			if !release(false) {
				return
			}
		}
		release(true)
	}
}

// methods has the verbs that are not the name of their method. The verb of a path outside the resources always is.
var methods = map[string]string{
	"list": http.MethodGet, "watch": http.MethodGet, "proxy": http.MethodGet, "connect": http.MethodGet,
	"create": http.MethodPost, "update": http.MethodPut, "deletecollection": http.MethodDelete,
}

func (e *event) item() *Item {
	req := &protocols.Request{Method: cmp.Or(methods[e.Verb], strings.ToUpper(e.Verb)), Header: http.Header{}}
	req.Path, req.Query = proxy.SplitTarget(e.RequestURI)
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
	item := itemOf(req, &trace.Record{Time: e.RequestReceivedTimestamp, Scheme: "https", Status: e.ResponseStatus.Code})
	// An apply has to name its manager, and its object's kind.
	isObject := req.Partial || protocols.JSON(req.Body).Get("kind") != nil
	item.audited = &audited{name: e.ObjectRef.Name, mayApply: isObject && strings.Contains(req.Query, "fieldManager=")}
	return item
}
