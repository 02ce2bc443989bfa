//go:build cgo

package postgres

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// A mode is what a policy does with writes. Each allows reads, and denies the rest.
type mode uint8

const (
	denying mode = iota
	asking       // and the user says yes
	allowing
	modes
)

// A fakeSession is a session with a server that only knows the order of the protocol's messages.
type fakeSession struct {
	protocols.Session
	mode     mode
	pooled   bool
	version  string
	settings map[string]string
	// noise is what the server says after so many messages, before it hangs up.
	noise []byte
	after int

	proxyEnd, serverEnd net.Conn
	responses           bytes.Buffer
	// planned and ran have the statements that the server has planned and run.
	planned, ran []string
}

type fakeVerdict struct{ allows, denies bool }

func (r fakeVerdict) Allows() bool { return r.allows }
func (r fakeVerdict) Denies() bool { return r.denies }

func (r fakeVerdict) Decide(string, bool) error {
	if r.denies {
		return errors.New("denied")
	}
	return nil
}

func (b *fakeSession) Rule(run protocols.Batch) protocols.BatchVerdict {
	r := fakeVerdict{allows: true}
	for _, a := range run.Actions {
		if a.Effect != protocols.Read {
			r.denies = r.denies || a.Effect != protocols.Write || b.mode == denying
			r.allows = !r.denies && b.mode == allowing
		}
	}
	return r
}

func (*fakeSession) Idle()                       {}
func (*fakeSession) Reserve(int) (func(), error) { return func() {}, nil }
func (b *fakeSession) Guest() protocols.Sink     { return bufio.NewWriter(&b.responses) }

func (*fakeSession) Describe(err error) protocols.Failure {
	return protocols.Failure{Refused: true, Lines: []string{err.Error()}}
}

func (b *fakeSession) Admit(_ context.Context, login protocols.Login) error {
	b.settings = login.Settings
	return nil
}

func (b *fakeSession) Connect(context.Context, protocols.Proof) (*protocols.Server, error) {
	b.settings["server_version"] = b.version
	ask := func(context.Context, string) (string, error) { return "f", nil }
	return &protocols.Server{Conn: b.proxyEnd, Out: bufio.NewWriter(b.proxyEnd), Settings: b.settings, Key: "12345678", Query: ask}, nil
}

func (b *fakeSession) serve() {
	defer b.serverEnd.Close()
	in, texts, status, skipping := newReader(b.serverEnd), map[string]string{}, "I", false
	say := func(kind byte, body string) { _ = new(reader).forward(b.serverEnd, kind, []byte(body), 0) } // the next read fails too
	row := func(value string) {
		_, _ = b.serverEnd.Write(encode(&pgproto3.DataRow{Values: [][]byte{[]byte(value)}}))
	}
	run := func(text string) {
		b.ran = append(b.ran, text)
		switch text {
		case "SELECT pg_catalog.pg_backend_pid()":
			row(map[bool]string{false: "825373492", true: "1"}[b.pooled]) // the first is the key's
		case pathQueries[0], pathQueries[1], pathQueries[2], setConfig("search_path", "pg_catalog, pg_temp"):
			row("70")
		case bypassesLock(sql.Use{Name: "f"}).Query:
			row("f")
		case "BEGIN", "BEGIN READ ONLY", "BEGIN READ WRITE":
			status = "T"
		case "COMMIT", "ROLLBACK":
			status = "I"
		case "COPY t FROM STDIN":
			say('G', "\x00\x00\x00")
			for kind := byte('d'); kind == 'd' || kind == 'H' || kind == 'S'; {
				var size int
				kind, size, _ = in.header()
				_ = in.copy(io.Discard, size)
			}
		}
		say('C', "DONE\x00")
	}
	for n := 0; len(b.noise) == 0 || n < b.after; n++ {
		kind, size, err := in.header()
		body, cut := in.body(size)
		if err != nil || cut != nil || kind == 'X' {
			return
		}
		switch fields := strings.Split(string(body)+"\x00\x00", "\x00"); {
		case kind == 'S':
			skipping = false
			say('Z', status)
			continue
		case skipping:
			continue
		case (kind == 'Q' || kind == 'P') && strings.HasPrefix(fields[0], "verbot_refused_"):
			skipping = kind == 'P'
			say('E', "M"+fields[0]+"\x00\x00")
		case kind == 'Q':
			statements := statement.Read(fields[0], nil)
			for i := range statements {
				run(strings.Trim(textOf(fields[0], statements, i), "; \n"))
			}
		case kind == 'P':
			texts["S"+fields[0]] = fields[1]
			say('1', "")
		case kind == 'B':
			texts["P"+fields[0]] = texts["S"+fields[1]]
			b.planned = append(b.planned, texts["S"+fields[1]])
			say('2', "")
		case kind == 'E':
			run(texts["P"+fields[0]])
		case kind == 'D':
			say('n', "")
		case kind == 'C':
			delete(texts, fields[0])
			say('3', "")
		}
		if kind == 'Q' || kind == 'F' {
			say('Z', status)
		}
	}
	go io.Copy(io.Discard, b.serverEnd)
	_, _ = b.serverEnd.Write(b.noise)
	time.Sleep(time.Second)
}

func encode(messages ...pgproto3.Message) (b []byte) {
	for _, m := range messages {
		b, _ = m.Encode(b)
	}
	return b
}

// run logs in, sends bytes and Terminate, and returns once both sides have ended. A hang is a deadlock of the bubble.
func (b *fakeSession) run(t *testing.T, sent []byte) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b.proxyEnd, b.serverEnd = net.Pipe()
		var server sync.WaitGroup
		defer server.Wait()
		defer b.proxyEnd.Close()
		server.Go(b.serve)
		hello := encode(&pgproto3.StartupMessage{
			ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "u", "client_encoding": "UTF8"},
		})
		err := Decoder{}.Serve(t.Context(), bytes.NewReader(slices.Concat(hello, sent, encode(&pgproto3.Terminate{}))), b)
		if err != nil && strings.Contains(err.Error(), "verbot failed") {
			t.Errorf("a panic: %v", err)
		}
	})
}

func query(text string) pgproto3.Message { return &pgproto3.Query{String: text} }

func extended(text string, params ...[]byte) []byte {
	return encode(&pgproto3.Parse{Query: text}, &pgproto3.Bind{Parameters: params}, &pgproto3.Describe{ObjectType: 'P'},
		&pgproto3.Execute{}, &pgproto3.Sync{})
}

var conversations = [][]byte{
	encode(query("SELECT 1"), query("DELETE FROM t"), query("SELECT 2; DROP TABLE t"), query("")),
	encode(query("UPDATE t SET a = 1 WHERE b LIKE 'a'"), query("UPDATE t SET a = 1 WHERE b LIKE '%'")),
	encode(query("BEGIN"), query("TABLE t"), query("INSERT INTO t VALUES (1)"), query("SELECT f()"), query("COMMIT")),
	encode(query("PREPARE p AS SELECT 1"), query("EXECUTE p"), query("DEALLOCATE p"), query("EXECUTE p"), query("FETCH c")),
	encode(query("COPY t FROM STDIN"), &pgproto3.CopyData{Data: []byte("1\n")}, &pgproto3.Sync{}, &pgproto3.CopyDone{},
		query("TRUNCATE t")),
	encode(&pgproto3.FunctionCall{Function: 964}, &pgproto3.FunctionCall{Function: 954}, &pgproto3.Flush{}),
	encode(&pgproto3.Parse{Name: "a", Query: "TABLE t"}, &pgproto3.Parse{Name: "a", Query: "DROP TABLE t"}, &pgproto3.Sync{},
		&pgproto3.Bind{PreparedStatement: "a"}, &pgproto3.Execute{}, &pgproto3.Close{ObjectType: 'S', Name: "a"}, query("TABLE pg_shadow")),
	slices.Concat(extended("SELECT $1", []byte("1")), extended("DELETE FROM t"),
		extended("SELECT set_config($1, 'x', true), lo_unlink(1)", []byte("a.b"))),
	{'Q', 0xff, 0xff, 0xff, 0xff},
	{'B', 0, 0, 0, 5, 0},
}

// FuzzGuest looks for a panic, a hang, and a statement that is denied and reaches the server.
func FuzzGuest(f *testing.F) {
	for _, sent := range conversations {
		for m := range 2 * modes {
			f.Add(sent, uint8(m))
		}
	}
	f.Fuzz(func(t *testing.T, sent []byte, m uint8) {
		b := &fakeSession{mode: mode(m) % modes, pooled: mode(m)/modes%2 == 1}
		b.run(t, sent)
		for _, text := range slices.DeleteFunc(slices.Concat(b.planned, b.ran), isInternal) {
			for _, s := range statement.Read(text, []string{}) { // with parameters, it is not read from the cache
				for _, u := range s.Uses {
					if !s.NeedsParams || u.Verb != "set" {
						if b.Rule(protocols.Batch{Actions: []protocols.Action{{Effect: u.Effect}}}).Denies() {
							t.Errorf("the server got %q", text)
						}
					}
				}
			}
		}
	})
}

// FuzzServer looks for a panic or a hang, whatever the server says and whenever it hangs up.
func FuzzServer(f *testing.F) {
	for i, sent := range conversations {
		for _, noise := range [][]byte{
			encode(&pgproto3.DataRow{Values: [][]byte{nil}}, &pgproto3.ReadyForQuery{TxStatus: 'E'},
				&pgproto3.ReadyForQuery{TxStatus: 'I'}),
			encode(&pgproto3.ParameterStatus{Name: "client_encoding", Value: "off"}, &pgproto3.CopyInResponse{}, &pgproto3.ErrorResponse{},
				&pgproto3.ParseComplete{}),
			{'T', 0, 0, 0, 0},
			{'Z', 0, 0, 0, 4, 'D', 0, 0, 0, 6, 0xff, 0xff, 'S', 0x7f, 0xff, 0xff, 0xff},
		} {
			f.Add(sent, uint8(i), noise, uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, sent []byte, m uint8, noise []byte, after uint8) {
		(&fakeSession{mode: mode(m) % modes, noise: noise, after: int(after)}).run(t, sent)
	})
}

func TestARepeatedStatementIsJudgedAsTheSessionStands(t *testing.T) {
	for want, texts := range map[string][]string{
		"TABLE t; SELECT f(); COMMIT; TABLE t":           {"TABLE t", "TABLE u; DROP TABLE t", "SELECT f(); COMMIT", "TABLE t"},
		"PREPARE p AS SELECT 1; EXECUTE p; DEALLOCATE p": {"PREPARE p AS SELECT 1", "EXECUTE p", "DEALLOCATE p", "EXECUTE p"},
	} {
		var sent []byte
		for _, text := range texts {
			sent = append(sent, encode(query(text))...)
		}
		b := new(fakeSession)
		b.run(t, sent)
		ran := slices.DeleteFunc(b.ran, func(text string) bool { return isInternal(text) || text == lockStatement })
		if got := strings.Join(ran, "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// isInternal reports whether a statement is verbot's, and no part of what a test is about.
func isInternal(text string) bool {
	return strings.Contains(text, "pg_catalog") || strings.Contains(text, "pg_proc") || strings.HasPrefix(text, `SET LOCAL "role"`)
}

// BenchmarkSize shows that ten times the statement takes about ten times as long: the MB/s stay alike.
func BenchmarkSize(b *testing.B) {
	for _, form := range []struct{ name, start, item, end string }{
		{"rows", "INSERT INTO t VALUES ", "(%d, 'a'), ", "(0, '')"},
		{"tables", "SELECT FROM ", "t%d, ", "t"},
		{"conditions", "UPDATE t SET a = 1 WHERE ", "id = %d OR ", "id = 0"},
		{"statements", "", "SELECT f(%d); ", ""},
		{"literal", "SELECT '", "%0100d", "'"},
	} {
		for _, items := range []int{2_000, 20_000} {
			text := []byte(form.start)
			for i := range items {
				text = fmt.Appendf(text, form.item, 100_000+i)
			}
			b.Run(fmt.Sprint(form.name, "/", items), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Explain("db", string(text)+form.end, readOnly)
				}
			})
		}
	}
}
