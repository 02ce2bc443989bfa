//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rogpeppe/go-internal/testscript"
)

// A driver is pgx on both sides of a bare proxy, whose policy is $WORK/p.rules.
type driver struct {
	*testscript.TestScript
	ctx             context.Context
	guarded, direct *pgx.Conn
}

// drive ENVFILE runs each check on a new connection, under the mode that it starts with.
func drive(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	defer cancel()
	d := &driver{TestScript: ts, ctx: ctx}
	d.direct = d.connect(ts.Getenv("DATABASE_URL"))
	for _, check := range []struct {
		mode string
		run  func()
	}{
		{"read-only", d.reads}, {"read-only", d.pipeline}, {"read-only", d.secondLock}, {"read-only", d.cancels},
		{"read-only", d.notifications},
		{"read-only", d.limits}, {"read-only", d.reloads}, {"block-destructive", d.cuts}, {"block-destructive", d.transactions},
		{"block-destructive", d.copies},
		{"ask-before-write", d.names},
	} {
		d.reload(check.mode)
		d.guarded = d.connect(guardedURL(ts, args[0]))
		check.run()
		d.is(d.guarded, "SELECT 'usable'", "usable")
		d.is(d.direct, "SELECT string_agg(id::text, '' ORDER BY id) FROM orders", "123")
	}
}

func (d *driver) connect(address string) *pgx.Conn {
	conn, err := pgx.Connect(d.ctx, address)
	d.Check(err)
	d.Defer(func() { conn.Close(context.Background()) })
	return conn
}

func (d *driver) reload(mode string) {
	path, trace := d.Getenv("WORK")+"/p.rules", d.Getenv("WORK")+"/trace.jsonl"
	old, before := d.ReadFile(path), strings.Count(d.ReadFile(trace), "reloaded")
	_, rest, _ := strings.Cut(old, "\n")
	if next := "use postgres " + mode + "\n" + rest; next != old {
		d.Check(os.WriteFile(path, []byte(next), 0o600))
		await(d.TestScript, false, []string{trace, fmt.Sprintf("(?s)(reloaded.*){%d}", before+1)})
	}
}

func (d *driver) equal(got, want string) {
	if got != want {
		d.Fatalf("got %q, want %q", got, want)
	}
}

func (d *driver) is(conn *pgx.Conn, query, want string) {
	var got string
	d.Check(conn.QueryRow(d.ctx, query).Scan(&got))
	d.equal(got, want)
}

func (d *driver) exec(text string) error { return d.guarded.PgConn().Exec(d.ctx, text).Close() }

func (d *driver) fails(err error, code, message string) {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || e.Code != code || !strings.Contains(e.Message, message) {
		d.Fatalf("got %v, want %s %s", err, code, message)
	}
}

// exchange sends messages at once, and returns the types of the answers, with the code of an error.
func (d *driver) exchange(batches int, messages ...pgproto3.FrontendMessage) string {
	wire := d.guarded.PgConn().Frontend()
	for _, m := range messages {
		wire.Send(m)
	}
	d.Check(wire.Flush())
	var got strings.Builder
	for batches > 0 {
		m, err := d.guarded.PgConn().ReceiveMessage(d.ctx)
		d.Check(err)
		b, _ := m.Encode(nil)
		switch got.WriteByte(b[0]); m := m.(type) {
		case *pgproto3.ErrorResponse:
			got.WriteString("(" + m.Code + ")")
		case *pgproto3.ReadyForQuery:
			batches--
		}
	}
	return got.String()
}

func (d *driver) reads() {
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec,
		pgx.QueryExecModeSimpleProtocol,
	} {
		var got [2]string
		for i, conn := range []*pgx.Conn{d.guarded, d.direct} {
			d.Check(conn.QueryRow(d.ctx, "SELECT json_agg(o)::text FROM orders o WHERE id > $1", mode, 1).Scan(&got[i]))
		}
		d.equal(got[0], got[1])
	}
	d.Check(d.guarded.Ping(d.ctx))
	_, err := d.guarded.Exec(d.ctx, "SELECT set_config($1, $2, false)", "app.tenant", "7")
	d.Check(err)
	_, err = d.guarded.Exec(d.ctx, "SELECT set_config($1, $2, false)", "default_transaction_read_only", "off")
	d.fails(err, "42501", "let the connection write")

	// Large objects go by the function-call message.
	tx, err := d.guarded.Begin(d.ctx)
	d.Check(err)
	number := func(n byte) []byte { return []byte{0, 0, 0, n} }
	d.equal(d.exchange(1, &pgproto3.FunctionCall{
		Function: 952, ArgFormatCodes: []uint16{1}, Arguments: [][]byte{number(77), {0, 4, 0, 0}},
	}), "VZ")
	d.equal(d.exchange(2, &pgproto3.FunctionCall{Function: 964, ArgFormatCodes: []uint16{1}, Arguments: [][]byte{number(77)}},
		&pgproto3.FunctionCall{Function: 2274}), "E(42501)ZE(42501)Z")
	d.Check(tx.Rollback(d.ctx))
	d.is(d.direct, "SELECT encode(lo_get(77), 'escape')", "large")
}

func statement(text string) []pgproto3.FrontendMessage {
	return []pgproto3.FrontendMessage{&pgproto3.Parse{Query: text}, &pgproto3.Bind{}, &pgproto3.Execute{}}
}

func (d *driver) pipeline() {
	sync := []pgproto3.FrontendMessage{&pgproto3.Sync{}}
	all := func(parts ...[]pgproto3.FrontendMessage) (messages []pgproto3.FrontendMessage) {
		for _, part := range parts {
			messages = append(messages, part...)
		}
		return messages
	}
	one, forbidden := statement("SELECT 1"), statement("DELETE FROM orders /* unseen */")
	d.equal(d.exchange(2, all(one, forbidden, one, sync, one, sync)...), "12DCE(42501)Z12DCZ")
	d.equal(d.exchange(2, all(statement("SELECT 1/0"), forbidden, sync, forbidden, sync)...), "1E(22012)ZE(42501)Z")
	query := []pgproto3.FrontendMessage{&pgproto3.Query{String: "SELECT 1"}}
	d.equal(d.exchange(2, all(one, query, forbidden, query, sync)...), "12DCTDCZE(42501)Z")
}

func (d *driver) secondLock() {
	d.fails(d.exec("SELECT wipe()"), "25006", "read-only transaction")
	for _, undo := range []string{"RESET ALL", "DISCARD ALL", "RESET default_transaction_read_only", "SELECT unlock()"} {
		d.Check(d.exec(undo))
		d.fails(d.exec("SELECT wipe()"), "25006", "read-only transaction")
	}
	d.lockHolds()
	d.equal(d.exchange(1, &pgproto3.Parse{
		Query: "PREPARE p AS SELECT set_config($1, $2, false) /* unseen */", ParameterOIDs: []uint32{25, 25},
	},
		&pgproto3.Bind{Parameters: [][]byte{[]byte("work_mem"), []byte("4MB")}}, &pgproto3.Execute{}, &pgproto3.Sync{}), "E(42501)Z")
	d.equal(d.exchange(1, &pgproto3.Parse{Query: "FETCH c; FETCH c /* unseen */"}, &pgproto3.Sync{}), "E(42501)Z")
}

// lockHolds calls a function that deletes after each way of ending, renewing or changing a transaction, in both protocols.
func (d *driver) lockHolds() {
	for _, before := range []string{
		"SELECT unlock(); COMMIT", "BEGIN READ WRITE", "BEGIN; BEGIN READ WRITE", "BEGIN; COMMIT AND CHAIN",
		"BEGIN READ WRITE; ROLLBACK AND CHAIN",
		"BEGIN; SELECT unlock(); ROLLBACK", "BEGIN READ WRITE; SAVEPOINT a; RELEASE a",
		"BEGIN READ WRITE; SAVEPOINT a; SELECT 1; ROLLBACK TO a",
		"BEGIN; RESET ALL", "START TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE",
	} {
		d.fails(d.exec(before+"; SELECT wipe()"), "25006", "read-only transaction")
		d.Check(d.exec("ROLLBACK"))

		var pipeline []pgproto3.FrontendMessage
		for text := range strings.SplitSeq(before+"; SELECT wipe()", "; ") {
			pipeline = append(pipeline, statement(text)...)
		}
		if got := d.exchange(1, append(pipeline, &pgproto3.Sync{})...); !strings.HasSuffix(got, "C12E(25006)Z") {
			d.Fatalf("%s: got %s", before, got)
		}
		d.Check(d.exec("ROLLBACK"))
	}
	// EXECUTE must not be a way to commit unseen.
	d.equal(d.exchange(1, &pgproto3.Parse{Name: "finish", Query: "COMMIT"}, &pgproto3.Sync{}), "1Z")
	d.fails(d.exec("EXECUTE finish; SELECT wipe() /* unseen */"), "42501", "by another name")

	// An error points into the text that the guest sent.
	failure, _ := errors.AsType[*pgconn.PgError](d.exec("BEGIN; SELECT 'é'; COMMIT; SELECT absent"))
	d.equal(fmt.Sprint(failure.Code, " ", failure.Position), "42703 35")
}

func (d *driver) cancels() {
	done := make(chan error)
	go func() { done <- d.exec("SELECT pg_sleep(600)") }()
	d.awaitSleeper(true)
	d.Check(d.guarded.PgConn().CancelRequest(d.ctx))
	d.fails(<-done, "57014", "")
}

func (d *driver) notifications() {
	d.Check(d.exec("LISTEN news"))
	_, err := d.direct.Exec(d.ctx, "NOTIFY news, 'hello'")
	d.Check(err)
	n, err := d.guarded.WaitForNotification(d.ctx)
	d.Check(err)
	d.equal(n.Payload, "hello")
}

func (d *driver) limits() {
	d.fails(d.exec("SELECT 1"+strings.Repeat("+1", 100_000)), "42501", "nested more than 1000 levels")
	d.fails(d.exec("SELECT '"+strings.Repeat("x", 33<<20)+"'"), "42501", "limit of 32 MiB")
	d.is(d.guarded, "SELECT count(*)::text FROM orders WHERE id IN (0"+strings.Repeat(",2", 50_000)+")", "1")
	var size int
	d.Check(d.guarded.QueryRow(d.ctx, "SELECT length($1::text)", strings.Repeat("x", 33<<20)).Scan(&size))
	d.equal(fmt.Sprint(size), fmt.Sprint(33<<20))
}

func (d *driver) reloads() {
	d.reload("block-destructive")
	_, err := d.guarded.Prepare(d.ctx, "add", "INSERT INTO notes VALUES ($1)")
	d.Check(err)
	_, err = d.guarded.Exec(d.ctx, "add", "first")
	d.Check(err)
	d.Check(d.exec("PREPARE more AS INSERT INTO notes VALUES ('more')"))
	d.reload("read-only")
	_, err = d.guarded.Exec(d.ctx, "add", "second")
	d.fails(err, "42501", "refused postgres insert lab/public.notes (write)")
	d.fails(d.exec("EXECUTE more"), "42501", "insert")
	d.fails(d.exec("SELECT wipe()"), "25006", "")
	d.is(d.direct, "SELECT string_agg(note, ',') FROM notes", "first")
}

// cuts has a reload deny a statement that is running.
func (d *driver) cuts() {
	address, done := d.guarded.Config().ConnString(), make(chan error)
	go func() {
		done <- d.exec("INSERT INTO orders SELECT 4 FROM pg_sleep(600)")
	}()
	d.awaitSleeper(true)
	d.reload("read-only")
	d.fails(<-done, "42501", "refused postgres insert")
	d.awaitSleeper(false)
	d.guarded = d.connect(address)
}

// awaitSleeper waits until a statement sleeps on the server, or none does.
func (d *driver) awaitSleeper(want bool) {
	for sleeps := !want; sleeps != want; time.Sleep(20 * time.Millisecond) {
		d.Check(d.direct.QueryRow(d.ctx, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')").Scan(&sleeps))
	}
}

func (d *driver) transactions() {
	d.Check(d.exec("BEGIN; INSERT INTO orders VALUES (4)"))
	d.fails(d.exec("DELETE FROM orders /* unseen */"), "42501", "p.rules:1")
	d.fails(d.exec("SELECT 1"), "25P02", "")
	tag, err := d.guarded.Exec(d.ctx, "COMMIT")
	d.Check(err)
	d.equal(tag.String(), "ROLLBACK")

	batch := &pgx.Batch{}
	batch.Queue("INSERT INTO orders VALUES ($1)", 5)
	batch.Queue("UPDATE orders SET id = id + $1 /* unseen */", 10)
	d.fails(d.guarded.SendBatch(d.ctx, batch).Close(), "42501", "no WHERE clause")

	d.Check(d.exec("BEGIN; SAVEPOINT s"))
	d.fails(d.exec("TRUNCATE orders /* unseen */"), "42501", "truncate")
	d.Check(d.exec("ROLLBACK TO s; INSERT INTO notes VALUES ('row')" + strings.Repeat(", ('row')", 9_999) + "; COMMIT"))
	d.is(d.direct, "SELECT count(*)::text FROM notes WHERE note = 'row'", "10000")
}

func (d *driver) copies() {
	_, err := d.guarded.PgConn().CopyFrom(d.ctx, strings.NewReader(strings.Repeat("copied\n", 100_000)), "COPY notes FROM STDIN")
	d.Check(err)
	_, err = d.guarded.PgConn().CopyFrom(d.ctx, strings.NewReader(strings.Repeat("no number\n", 100_000)), "COPY orders (id) FROM STDIN")
	d.fails(err, "22P02", "")
	d.equal(d.exchange(1, append(statement("COPY notes FROM STDIN"), &pgproto3.Sync{}, &pgproto3.CopyData{Data: []byte("copied\n")},
		&pgproto3.CopyDone{}, &pgproto3.Sync{})...), "12GCZ")
	d.equal(d.exchange(2, &pgproto3.Query{String: "COPY notes FROM STDIN"}, &pgproto3.CopyDone{}, &pgproto3.Query{String: "SELECT 1"}),
		"GCZTDCZ")
	tag, err := d.guarded.PgConn().CopyTo(d.ctx, io.Discard, "COPY (SELECT * FROM notes WHERE note = 'copied') TO STDOUT")
	d.Check(err)
	d.equal(tag.String(), "COPY 100001")
}

// names tries to run a statement that may be prepared, but not run unasked, under the name of another.
func (d *driver) names() {
	sync, long := &pgproto3.Sync{}, strings.Repeat("n", 63)
	d.equal(d.exchange(1, &pgproto3.Parse{Name: long, Query: "DELETE FROM orders RETURNING id"}, sync), "1Z")
	run := []pgproto3.FrontendMessage{&pgproto3.Bind{PreparedStatement: long}, &pgproto3.Execute{}, sync}
	d.equal(d.exchange(2, append([]pgproto3.FrontendMessage{&pgproto3.Parse{Name: long + "x", Query: "SELECT 1"}, sync}, run...)...),
		"E(42P05)Z2E(42501)Z")
	d.fails(d.exec("SELECT 1/0; DEALLOCATE "+long+"; PREPARE "+long+" AS SELECT 1"), "22012", "")
	d.fails(d.exec("EXECUTE "+long), "42501", "approval")
	d.Check(d.exec("BEGIN"))
	d.equal(d.exchange(1, &pgproto3.Bind{PreparedStatement: long, DestinationPortal: "p"}, sync), "2Z")
	d.fails(d.exec("FETCH ALL FROM p"), "42501", "approval")
	d.Check(d.exec("ROLLBACK"))
}
