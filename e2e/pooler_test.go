//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	commands["pgbouncer"] = pgbouncer
	commands["drivepool"] = drivePool
}

// pgbouncer VARIABLE [SETTING...] starts PgBouncer before the script's PostgreSQL, and puts its URL into the variable.
func pgbouncer(ts *testscript.TestScript, _ bool, args []string) {
	program := "/usr/sbin/pgbouncer" // which is not on an ordinary user's PATH
	if _, err := os.Stat(program); err != nil {
		program = "pgbouncer"
	}
	d, port := newDaemon(ts, "pgbouncer-"+args[0]), nextPort()
	d.write("users", fmt.Sprintf("%q %q\n", "lab", realPassword))
	d.write("pgbouncer.ini", strings.Join(append([]string{
		"[databases]", "lab = host=127.0.0.1 port=" + ts.Getenv("PORT"),
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port, "unix_socket_dir =",
		"auth_type = scram-sha-256", "auth_file = users", "server_tls_sslmode = require", "query_wait_timeout = 30",
	}, args[1:]...), "\n")+"\n")
	d.start(nil, "sh", "-c", "exec "+program+" pgbouncer.ini")

	address := fmt.Sprintf("postgres://%s@127.0.0.1:%s/lab?sslmode=disable", url.UserPassword("lab", realPassword), port)
	conn, err := pgconn.Connect(context.Background(), address)
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline) && !d.died.Load(); {
		time.Sleep(20 * time.Millisecond)
		conn, err = pgconn.Connect(context.Background(), address)
	}
	if err != nil {
		ts.Fatalf("%v\n%s", err, ts.ReadFile(d.dir+"/sh.log"))
	}
	ts.Check(conn.Close(context.Background()))
	ts.Setenv(args[0], address)
}

// A poolDriver is a driver whose proxy leads to PgBouncer in transaction mode, with two other clients of that pool.
type poolDriver struct {
	*driver
	neighbour, holder *pgx.Conn
}

// drivepool ENVFILE runs each check on a new connection, and then looks at both backends of $POOL.
func drivePool(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	defer cancel()
	d := &poolDriver{driver: &driver{TestScript: ts, ctx: ctx}}
	d.direct = d.connect(ts.Getenv("DATABASE_URL"))
	pool := ts.Getenv("POOL") + "&default_query_exec_mode=simple_protocol"
	d.neighbour, d.holder = d.connect(pool), d.connect(pool)
	clean := d.backends()
	for _, check := range []struct {
		mode string
		run  func()
	}{
		{"read-only", d.reads}, {"read-only", d.pipeline}, {"read-only", d.secondLock}, {"read-only", d.cancels},
		{"read-only", d.lockAmongOthers}, {"read-only", d.settings}, {"read-only", d.statements}, {"read-only", d.leftovers},
		{"read-only", d.othersThings}, {"read-only", d.failures}, {"read-only", d.reloadsInBlock},
		{"block-destructive", d.transactions}, {"block-destructive", d.copies}, {"block-destructive", d.namesMove},
	} {
		d.reload(check.mode)
		d.guarded = d.connect(guardedURL(ts, args[0]))
		check.run()
		d.is(d.guarded, "SELECT 'usable'", "usable")
		d.is(d.direct, "SELECT string_agg(id::text, '' ORDER BY id) FROM orders", "123")
		d.equal(d.backends(), clean)
	}
}

func (d *poolDriver) run(conn *pgx.Conn, text string) {
	d.Check(conn.PgConn().Exec(d.ctx, text).Close())
}

// backends returns what a client of the pool can see of each backend's session.
func (d *poolDriver) backends() string {
	const session = `SELECT concat_ws(' | ', current_user, current_setting('transaction_read_only'),
		nullif(current_setting('app.tenant', true), ''),
		(SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings
			WHERE setting <> reset_val AND name <> 'client_encoding'),
		(SELECT string_agg(name, ' ') FROM pg_prepared_statements WHERE name NOT LIKE 'PGBOUNCER%'),
		(SELECT string_agg(name, ' ') FROM pg_cursors), (SELECT string_agg(c, ' ') FROM pg_listening_channels() c))`
	var sessions [2]string
	for i, conn := range []*pgx.Conn{d.holder, d.neighbour} {
		d.run(conn, "BEGIN")
		defer d.run(conn, "ROLLBACK")
		d.Check(conn.QueryRow(d.ctx, session).Scan(&sessions[i]))
	}
	d.equal(sessions[0], sessions[1])
	return sessions[0]
}

// onBoth runs a check once on each backend, while another client holds the other.
func (d *poolDriver) onBoth(check func()) {
	d.run(d.holder, "BEGIN")
	check()
	d.run(d.neighbour, "BEGIN")
	d.run(d.holder, "ROLLBACK")
	check()
	d.run(d.neighbour, "ROLLBACK")
}

// leaveOnBoth has other clients run a statement on each backend, outside a transaction's reach.
func (d *poolDriver) leaveOnBoth(text string) {
	d.run(d.holder, "BEGIN; "+text)
	d.run(d.neighbour, "BEGIN; "+text)
	d.run(d.holder, "COMMIT")
	d.run(d.neighbour, "COMMIT")
}

func (d *poolDriver) lockAmongOthers() {
	for _, text := range []string{"RESET ALL", "DISCARD ALL", "SET default_transaction_read_only = off"} {
		d.run(d.neighbour, text)
		d.fails(d.exec("SELECT wipe()"), "25006", "read-only transaction")
	}
	d.onBoth(func() {
		d.fails(d.exec("SELECT wipe()"), "25006", "read-only transaction")
		d.equal(d.exchange(1, append(statement("SELECT wipe()"), &pgproto3.Sync{})...), "12E(25006)Z")
	})
}

// settings follow the guest from backend to backend.
func (d *poolDriver) settings() {
	d.Check(d.exec(`SET default_transaction_read_only = on; SET statement_timeout = '7s'; SET search_path = app, "Odd, ""name"""`))
	d.Check(d.exec("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
	_, err := d.guarded.Exec(d.ctx, "SELECT set_config($1, $2, $3)", "app.tenant", `é'; \ --`, false)
	d.Check(err)
	_, err = d.guarded.Exec(d.ctx, "SELECT set_config($1, $2, $3)", "app.tenant", "local", true)
	d.Check(err)
	d.Check(d.exec("BEGIN; SET TIME ZONE 'Asia/Tokyo'; SAVEPOINT a; SET statement_timeout = '8s'; ROLLBACK TO a; COMMIT"))
	d.Check(d.exec("BEGIN; SET statement_timeout = '9s'; ROLLBACK"))
	d.fails(d.exec("SET statement_timeout = '10s'; SELECT 1/0"), "22012", "")
	d.onBoth(func() {
		d.is(d.guarded, "SHOW statement_timeout", "7s")
		d.is(d.guarded, "SHOW search_path", `app, "Odd, ""name"""`)
		d.is(d.guarded, "SHOW app.tenant", `é'; \ --`)
		d.is(d.guarded, "SHOW transaction_isolation", "repeatable read")
		d.is(d.guarded, "SELECT count(*)::text FROM recent", "3")
		d.equal(d.guarded.PgConn().ParameterStatus("TimeZone"), "Asia/Tokyo")
	})
	d.Check(d.exec("BEGIN ISOLATION LEVEL SERIALIZABLE"))
	d.is(d.guarded, "SHOW transaction_isolation", "serializable")
	tag, err := d.guarded.Exec(d.ctx, "COMMIT")
	d.Check(err)
	d.equal(tag.String(), "COMMIT")

	d.Check(d.exec("SET client_encoding = 'LATIN1'"))
	d.onBoth(func() { d.is(d.guarded, "SELECT ascii('\xe9')::text", "233") })
	d.Check(d.exec("SET client_encoding = 'UTF8'"))

	d.Check(d.exec("RESET ALL"))
	d.is(d.guarded, "SHOW statement_timeout", "0")
	d.Check(d.exec("SET statement_timeout = '7s'"))
}

// statements are the guest's own, whatever other clients have prepared under the same names.
func (d *poolDriver) statements() {
	d.namesMove()
	d.Check(d.exec("PREPARE mine (int) AS SELECT $1 + 1 -- note"))
	d.onBoth(func() {
		d.is(d.guarded, "EXECUTE mine(1)", "2")
		d.Check(d.exec("BEGIN; EXECUTE mine(1); EXPLAIN EXECUTE mine(2); COMMIT"))
		d.fails(d.exec("EXECUTE mine(2147483647)"), "22003", "")
		d.fails(d.exec("BEGIN; EXECUTE mine(2147483647)"), "22003", "")
		d.Check(d.exec("COMMIT"))
	})

	d.leaveOnBoth("PREPARE theirs AS SELECT 'theirs'")
	d.fails(d.exec("EXECUTE theirs"), "42501", "no statement of that name")
	d.fails(d.exec("PREPARE theirs AS SELECT 1"), "42P05", "")
	for _, text := range []string{"DEALLOCATE theirs", "DEALLOCATE ALL", "DISCARD ALL"} {
		tag, err := d.guarded.Exec(d.ctx, text)
		d.Check(err)
		d.equal(tag.String(), strings.TrimSuffix(text, " theirs"))
	}
	d.fails(d.exec("EXECUTE mine(1)"), "42501", "no statement of that name")
	d.leaveOnBoth("DEALLOCATE theirs") // which fails if it is gone
}

func (d *poolDriver) namesMove() {
	d.leaveOnBoth("PREPARE same AS SELECT 'theirs'")
	_, err := d.guarded.Prepare(d.ctx, "same", "SELECT 'mine'")
	d.Check(err)
	d.onBoth(func() { d.is(d.guarded, "same", "mine") })
	d.Check(d.exec("DEALLOCATE same"))
	d.leaveOnBoth("DEALLOCATE same")
}

func (d *poolDriver) leftovers() {
	d.fails(d.exec("LISTEN unseen"), "42501", "would stay on a backend")
	d.fails(d.exec("DECLARE unseen CURSOR WITH HOLD FOR SELECT 1"), "42501", "would stay on a backend")
	for _, text := range []string{"SELECT setseed(0.5)", "SET LOCAL seed = 0.5", "SELECT set_config('seed', '0.5', true)"} {
		d.fails(d.exec(text+" /* unseen */"), "42501", "would stay on a backend")
	}
	d.Check(d.exec("BEGIN; DECLARE c CURSOR FOR TABLE orders; FETCH c; COMMIT"))
	d.Check(d.exec("SELECT move_path()"))

	// Another client's path does not become the guest's.
	d.leaveOnBoth("SET search_path = app")
	d.onBoth(func() { d.fails(d.exec("TABLE keys"), "42P01", "") })
	d.leaveOnBoth("RESET search_path")
}

// othersThings stay as their clients have left them.
func (d *poolDriver) othersThings() {
	d.leaveOnBoth("DECLARE theirs CURSOR WITH HOLD FOR SELECT 'first'; SELECT pg_advisory_lock_shared(7)")
	d.onBoth(func() {
		for _, text := range []string{"CLOSE theirs", "MOVE theirs", "FETCH theirs"} {
			d.fails(d.exec(text), "22P02", "another client of the pool holds the cursor theirs")
		}
		d.fails(d.exec("EXPLAIN DECLARE theirs CURSOR FOR SELECT 1; CLOSE theirs"), "22P02", "another client of the pool")
		d.equal(d.exchange(1, &pgproto3.Execute{Portal: "theirs"}, &pgproto3.Sync{}), "E(22P02)Z")
		d.equal(d.exchange(1, &pgproto3.Close{ObjectType: 'P', Name: "theirs"}, &pgproto3.Sync{}), "3Z")
		for _, text := range []string{
			"pg_advisory_unlock_shared(7)", "(7::bigint).pg_advisory_unlock_shared", "1, pg_advisory_unlock_all()",
		} {
			d.fails(d.exec("SELECT "+text), "42501", "another client's")
		}

		// asyncpg sends the first whenever a connection goes back to its own pool.
		reset := &pgproto3.Query{String: "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;"}
		d.equal(strings.ReplaceAll(d.exchange(1, reset), "S", ""), "TDCCCCZ")
		d.equal(d.exchange(1, append(statement("SELECT pg_advisory_unlock_all()"), &pgproto3.Sync{})...), "12DCZ")
		d.Check(d.exec("BEGIN; DECLARE c CURSOR FOR SELECT 1; CLOSE ALL; DECLARE c CURSOR FOR SELECT 1; CLOSE c; CLOSE ALL; COMMIT"))
	})
	d.is(d.direct, "SELECT count(*)::text FROM pg_locks WHERE locktype = 'advisory'", "2")
	d.onBoth(func() { d.fails(d.exec("FETCH absent"), "34000", "") })
	d.leaveOnBoth("CLOSE theirs; SELECT pg_advisory_unlock_all()") // which fails if the cursor is gone
}

// failures leave the guest in a block only if it has opened one.
func (d *poolDriver) failures() {
	for text, want := range map[string]string{
		"SELECT 1/0": "I", "SELECT 1/0; BEGIN": "I", "SELECT 1; BEGIN; SELECT 1/0; COMMIT": "E", "BEGIN; COMMIT; SELECT 1/0": "I",
	} {
		d.fails(d.exec(text), "22012", "")
		d.equal(string(d.guarded.PgConn().TxStatus()), want)
		if want == "E" {
			d.Check(d.exec("ROLLBACK"))
		}
		d.backends() // which waits if the guest holds one
	}
}

func (d *poolDriver) reloadsInBlock() {
	d.Check(d.exec("SET search_path = app, public"))
	d.reload("block-destructive")
	d.is(d.guarded, "SELECT count(*)::text FROM recent", "3")
	d.Check(d.exec("BEGIN; INSERT INTO notes VALUES ('before'); SAVEPOINT a"))
	d.reload("read-only")
	d.Check(d.exec("SELECT 1"))
	d.fails(d.exec("RELEASE a; SAVEPOINT b; SELECT wipe()"), "25006", "")
	d.Check(d.exec("ROLLBACK TO b; COMMIT"))
	d.is(d.direct, "SELECT count(*)::text FROM notes WHERE note = 'before'", "1")
}
