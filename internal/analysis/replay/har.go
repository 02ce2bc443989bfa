package replay

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"verbot/internal/analysis/jsonstream"
	"verbot/internal/trace"
	"verbot/protocols"
)

// maxBody is the proxy's limit on a body that has to be read.
const maxBody = 32 << 20

// A harEntry is one of HAR 1.2, with the extension in which Chrome and mitmproxy keep WebSocket messages.
type harEntry struct {
	StartedDateTime string
	Request         struct {
		Method, URL string
		Headers     []nameValue
		BodySize    lenientNumber
		PostData    *struct {
			MimeType, Text, Encoding string
			Params                   []nameValue
		}
	}
	Response struct{ Status lenientNumber }
	Messages []struct {
		Type, Data string
		Opcode     int
	} `json:"_webSocketMessages"`
}

// A lenientNumber is one as exporters write it: 200, 200.0 or "200".
type lenientNumber float64

func (n *lenientNumber) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(bytes.Trim(data, `"`), (*float64)(n)) != nil {
		return &json.UnmarshalTypeError{Value: "text", Type: reflect.TypeFor[float64]()}
	}
	return nil
}

type nameValue struct{ Name, Value string }

func readHAR(in io.Reader) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		s := jsonstream.NewDecoder(in)
		count := 0
		err := s.EachAt([]string{"log", "entries"}, func() error {
			var e harEntry
			var item *Item
			err := s.Decode(&e)
			if err != nil && !jsonstream.IsTypeError(err) {
				return err
			}
			count++
			if err == nil {
				item, err = e.item()
			}
			if err != nil {
				err = &trace.SkipError{Err: fmt.Errorf("entry %d is left out: %w", count, err)}
			}
			if (item != nil || err != nil) && !yield(item, err) {
				return jsonstream.ErrStop
			}
			return nil
		})
		if err = s.WalkError(err); err != nil {
			yield(nil, err)
		}
	}
}

var ports = map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443}

// item returns nil for what goes to no server, as a data: URL does, and for the CONNECT that only leads up to requests.
func (e *harEntry) item() (*Item, error) {
	address, _, _ := strings.Cut(e.Request.URL, "#")
	scheme, rest, hasScheme := strings.Cut(address, ":")
	scheme = strings.ToLower(scheme)
	switch {
	case e.Request.Method == "" || !hasScheme:
		return nil, errors.New("it has no method, or no whole URL")
	case ports[scheme] == 0 || e.Request.Method == http.MethodConnect && !strings.HasPrefix(scheme, "ws"):
		return nil, nil
	}
	rest = strings.TrimPrefix(rest, "//")
	authority := rest[:strings.IndexAny(rest+"/", "/?")]
	req := &protocols.Request{Method: e.Request.Method, Host: authority[strings.LastIndexByte(authority, '@')+1:], Header: http.Header{}}
	req.Path, req.Query = protocols.SplitTarget("/" + strings.TrimPrefix(rest[len(authority):], "/"))
	var err error
	req.To, err = protocols.ParseEndpoint(req.Host, ports[scheme])
	if err != nil {
		return nil, err
	}
	for _, h := range e.Request.Headers {
		if !strings.HasPrefix(h.Name, ":") && !strings.EqualFold(h.Name, "Host") {
			req.Header.Add(h.Name, h.Value)
		}
	}
	if strings.HasPrefix(scheme, "ws") || e.Messages != nil {
		req.Method = http.MethodGet // also where HTTP/2 has opened it by CONNECT
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", "websocket")
	}
	e.readBody(req)
	started, _ := time.Parse(time.RFC3339Nano, e.StartedDateTime) // no verdict depends on it
	item := itemOf(req, &trace.Record{Time: started, Scheme: strings.Replace(scheme, "ws", "http", 1), Status: int(e.Response.Status)})
	for _, m := range e.Messages {
		data, err := base64.StdEncoding.DecodeString(m.Data)
		if m.Opcode != 2 || err != nil { // only a binary one is encoded
			data = []byte(m.Data)
		}
		if m.Type == "send" && m.Opcode <= 2 {
			item.messages = append(item.messages, data)
		}
	}
	return item, nil
}

// readBody makes the request Partial where it had a body of which the entry has not all, or has corrupted the bytes.
func (e *harEntry) readBody(req *protocols.Request) {
	size := int(e.Request.BodySize)
	if size <= 0 {
		_, _ = fmt.Sscan(req.Header.Get("Content-Length"), &size) // it stays as it is if there is none
	}
	if post := e.Request.PostData; post != nil {
		if req.Header["Content-Type"] == nil && post.MimeType != "" {
			req.Header.Set("Content-Type", post.MimeType)
		}
		req.Body = []byte(post.Text)
		switch {
		case post.Encoding == "base64":
			var err error
			req.Body, err = base64.StdEncoding.DecodeString(post.Text)
			req.Partial = err != nil
		case post.Text == "" && len(post.Params) > 0 &&
			strings.Contains(cmp.Or(post.MimeType, req.Header.Get("Content-Type")), "urlencoded"):
			var fields []string
			for _, p := range post.Params {
				fields = append(fields, escape(p.Name)+"="+escape(p.Value))
			}
			req.Body = []byte(strings.Join(fields, "&"))
			size = 0
		default:
			binary := slices.ContainsFunc([]string{"protobuf", "cbor"}, func(s string) bool {
				return strings.Contains(req.Header.Get("Content-Type"), s)
			})
			corrupt := strings.ContainsRune(post.Text, utf8.RuneError) || binary && len(post.Text) != utf8.RuneCountInString(post.Text)
			req.Partial = corrupt || post.Text == "" && len(post.Params) > 0
		}
	}
	compressed := req.Header["Content-Encoding"] != nil
	plain, err := gzip.NewReader(bytes.NewReader(req.Body))
	if compressed && err == nil {
		req.Body, err = io.ReadAll(io.LimitReader(plain, maxBody))
		req.Partial = err != nil || len(req.Body) == maxBody
	}
	missing := len(req.Body) == 0 && (size > 0 || req.Header["Transfer-Encoding"] != nil) || len(req.Body) < size && !compressed
	if req.Partial || missing {
		req.Body = nil
		req.Partial = true
	}
}

// escape encodes a part of a form. Chrome leaves it as it was on the wire, and others decode it.
func escape(s string) string {
	_, err := url.QueryUnescape(s)
	if err == nil && !strings.ContainsAny(s, "&=; ") {
		return s
	}
	return url.QueryEscape(s)
}
