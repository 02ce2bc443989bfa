//go:build linux

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rogpeppe/go-internal/testscript"
)

// A link is a connection that is made again when a statement has ended it.
type link struct {
	ts      *testscript.TestScript
	address string
	conn    *pgconn.PgConn
}

func (l *link) run(text string) ([]*pgconn.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if l.conn == nil || l.conn.IsClosed() {
		var err error
		l.conn, err = pgconn.Connect(ctx, l.address)
		l.ts.Check(err)
	}
	if copiesIn.MatchString(text) {
		_, err := l.conn.CopyFrom(ctx, strings.NewReader(""), text)
		return nil, err
	}
	results, err := l.conn.Exec(ctx, text).ReadAll()
	if !l.conn.IsClosed() && l.conn.TxStatus() != 'I' {
		l.conn.Exec(ctx, "COMMIT").Close()
	}
	return results, err
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close(context.Background())
	}
}

func (l *link) row(text string) (values []string) {
	results, err := l.run(text)
	l.ts.Check(err)
	for _, value := range results[0].Rows[0] {
		values = append(values, string(value))
	}
	return values
}

var (
	copiesIn  = regexp.MustCompile(`(?is)^copy\b.*\bfrom\s+std(in|out)`)
	isSelect  = regexp.MustCompile(`(?i)^[\s(]*(select|with|values|table)\b`)
	temporary = regexp.MustCompile(`(?i)^create\s+temp(orary)?\s`)
	// scriptPart matches what a semicolon does not count in, a psql command, or any one byte.
	scriptPart = regexp.MustCompile(`^(?s:--[^\n]*|/\*.*?\*/|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$[A-Za-z_0-9]*\$|\\[^\n]*|\w+|.)`)
)

// statementsOf splits a psql script, and leaves out its comments, commands and rows.
func statementsOf(script string) (statements []string) {
	var b strings.Builder
	for depth := 0; script != ""; {
		part := scriptPart.FindString(script)
		if len(part) > 1 && part[0] == '$' {
			part = script[:min(len(script), strings.Index(script[len(part):], part)+2*len(part))]
		}
		script = script[len(part):]
		switch {
		case strings.HasPrefix(part, "--"), strings.HasPrefix(part, "/*"):
		case part == ";" && depth <= 0, strings.HasPrefix(part, `\g`), strings.HasPrefix(part, `\crosstab`):
			text := strings.TrimSpace(b.String())
			_, rest, has := strings.Cut(script, "\n\\.\n")
			if has && copiesIn.MatchString(text) {
				script = rest
			}
			statements, depth = append(statements, text), 0
			b.Reset()
		case part[0] != '\\':
			depth += map[string]int{"(": 1, ")": -1}[part]
			b.WriteString(part)
		}
	}
	return statements
}

// state changes with the server's own affairs. The second value is the end of the log.
const state = `SELECT concat(pg_conf_load_time(), (SELECT count(*) FROM pg_replication_slots),
	pg_stat_get_bgwriter_stat_reset_time(), pg_stat_get_db_stat_reset_time((SELECT oid FROM pg_database WHERE
	datname = 'lab'))), pg_current_wal_insert_lsn()`

// regress ENVFILE sends each statement of PostgreSQL's regression scripts through a read-only proxy, and sees whether the server
// changes. What fails there is then run directly, so that later statements find their tables.
func regress(ts *testscript.TestScript, _ bool, args []string) {
	files, _ := filepath.Glob(os.Getenv(corporaVariable) + "/pg-regress/*.sql")
	if files == nil {
		ts.Value(testKey{}).(testscript.T).Skip("the corpus pg-regress is absent")
	}
	rank := func(path string) int {
		return slices.IndexFunc([]string{"test_setup", "create_", ""}, func(s string) bool {
			return strings.HasPrefix(filepath.Base(path), s)
		})
	}
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	direct := ts.Getenv("DATABASE_URL")
	guarded, builder, watcher := &link{
		ts: ts, address: guardedURL(ts, args[0]),
	}, &link{ts: ts, address: direct}, &link{ts: ts, address: strings.Replace(direct, "/lab?", "/postgres?", 1)}
	_, err := watcher.run("CREATE EXTENSION pg_walinspect; ALTER DATABASE lab SET statement_timeout = '1s'; " +
		"ALTER DATABASE lab SET log_statement = none; ALTER DATABASE postgres SET log_statement = none")
	ts.Check(err)
	watcher.close()
	var all, passed, changed, selects, refused, secrets int
	for _, file := range files {
		var before []string
		for _, text := range statementsOf(ts.ReadFile(file)) {
			all++
			if before == nil {
				before = watcher.row(state)
			}
			_, err := guarded.run(text)
			e, _ := errors.AsType[*pgconn.PgError](err)
			isRefusal := e != nil && strings.HasPrefix(e.Message, "verbot:")
			if !isRefusal {
				after := watcher.row(state)
				if after[0] != before[0] || after[1] != before[1] && logged(watcher, before[1], after[1]) {
					changed++
					fmt.Fprintf(ts.Stdout(), "CHANGED %s: %.200q\n", filepath.Base(file), text)
				}
				before, after = after, before
				if before[1] != after[1] {
					before = nil // looking at the log has changed it
				}
			}
			if err == nil {
				passed++
				if isSelect.MatchString(text) {
					selects++
					continue
				}
			} else if isRefusal && isSelect.MatchString(text) {
				if _, err := builder.run("BEGIN READ ONLY; " + text + "\n; ROLLBACK"); err == nil {
					selects, refused = selects+1, refused+1
					secrets += strings.Count(e.Message, " (secret) by ")
					fmt.Fprintf(ts.Stdout(), "refused %s: %.100q: %.100s\n",
						filepath.Base(file), text, strings.Split(e.Message+"\n", "\n")[1])
				}
			}
			_, _ = builder.run(temporary.ReplaceAllString(text, "CREATE ")) // many are meant to fail
			before = nil
		}
		guarded.close()
		builder.close()
		// A backend drops its temporary tables after its client has gone, which would count against the next statement.
		for watcher.row("SELECT count(*) FROM pg_stat_activity WHERE datname = 'lab'")[0] != "0" {
			time.Sleep(10 * time.Millisecond)
		}
	}
	fmt.Fprintf(ts.Stdout(), "%d statements, %d passed both locks, %d changed the server; "+
		"%d SELECTs that the server accepts, %d refused (%.2f%%), %d of them as secret; the others are %.2f%%\n",
		all, passed, changed, selects, refused, 100*float64(refused)/float64(selects),
		secrets, 100*float64(refused-secrets)/float64(selects))
}

// logged reports whether the log has more in a range than the housekeeping that any read may cause, and commits of nothing.
func logged(l *link, from, to string) bool {
	_, err := l.run("SELECT pg_logical_emit_message(true, '', '')") // whose commit flushes the log
	l.ts.Check(err)
	return l.row(fmt.Sprintf(`SELECT count(*) FROM pg_get_wal_records_info('%s', '%s')
		WHERE resource_manager NOT IN ('Standby', 'Transaction') AND record_type NOT IN ('PRUNE', 'FPI_FOR_HINT', 'CHECKPOINT_ONLINE')`,
		from, to))[0] != "0"
}
