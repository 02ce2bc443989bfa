package postgres

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testdeps"
	"verbot/protocols"
)

func readOnly([]protocols.Action) bool { return false }

func explain(text string) string {
	var all []string
	for _, a := range Explain("db", text, readOnly) {
		all = append(all, strings.TrimPrefix(a.String(), "postgres "))
	}
	slices.Sort(all)
	return strings.Join(all, "; ")
}

func TestActions(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "select db (read)",
		"SELECT * FROM a JOIN s.b USING (x)": "select db/public.a (read); select db/s.b (read)",
		`TABLE "a/b.*"`:                      "select db/public.a%2Fb%2E%2A (read)",
		"WITH a AS (TABLE a), b AS (TABLE a) TABLE b":                  "select db/public.a (read)",
		"WITH RECURSIVE a AS (TABLE a) TABLE a":                        "select db (read)",
		"SELECT (WITH a AS (SELECT) TABLE a) FROM a":                   "select db/public.a (read)",
		"WITH a AS (SELECT) DELETE FROM a":                             "delete db/public.a (destructive)",
		"INSERT INTO a SELECT * FROM b":                                "insert db/public.a (write); select db/public.b (read)",
		"INSERT INTO a VALUES (1) ON CONFLICT (x) DO UPDATE SET x = 2": "insert db/public.a (write); update db/public.a (write)",
		"SELECT FROM a x FOR SHARE OF x":                               "lock db/public.a (write); select db/public.a (read)",
		"SELECT FROM (TABLE a) x FOR UPDATE":                           "lock db/public.a (write); select db/public.a (read)",
		"SELECT FROM a, (TABLE b FOR UPDATE) x": "lock db/public.b (write); select db/public.a (read); " +
			"select db/public.b (read)",
		"EXPLAIN SELECT FROM a FOR UPDATE": "explain db (read); select db/public.a (read)",
		"SELECT * INTO a FROM b":           "create db/public.a (write); select db/public.b (read)",
		"DROP TABLE a, s.b":                "drop db/public.a (destructive); drop db/s.b (destructive)",
		"COPY a FROM STDIN":                "copy db/public.a (write)",
		"TABLE pg_keys; TABLE pg_class": "select db/pg_catalog.pg_class (read); " +
			"select db/public.pg_keys (read)",
		"SELECT most_common_vals FROM pg_stats":                "select db (read); select db/pg_catalog.pg_stats (read)",
		"SELECT n_distinct FROM pg_stats":                      "select db/pg_catalog.pg_stats (read)",
		"COPY a TO STDOUT":                                     "select db/public.a (read)",
		"PREPARE p AS DELETE FROM a":                           "delete db/public.a (destructive); prepare db (read)",
		"SET search_path = s; TABLE a":                         "select db/?.a (read); set db (read)",
		"SELECT 'caf\xe9', $\xe9$ $\xe8$; DROP TABLE a $\xe9$": "select db (read)",
	} {
		if got := explain(text); got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

// worst returns the effect that the strictest mode would stumble on.
func worst(text string) protocols.Effect {
	order := []protocols.Effect{protocols.Read, protocols.Write, protocols.Destructive, protocols.Secret, protocols.Unknown}
	return slices.MaxFunc(Explain("db", text, readOnly), func(a, b protocols.Action) int {
		return slices.Index(order, a.Effect) - slices.Index(order, b.Effect)
	}).Effect
}

func TestEffects(t *testing.T) {
	for want, texts := range map[protocols.Effect]string{
		protocols.Read: `SELECT random(), now(), gen_random_uuid(), pg_size_pretty(pg_table_size('a')), my_function(1)
			SELECT t.lo_orderkey, t.pg_version FROM t
			SELECT extract(year FROM now()), 'a' SIMILAR TO 'b', collation for ('a'), now() AT TIME ZONE 'utc'
			SELECT set_config('statement_timeout', '5s', false), set_config('app.user', current_user, true)
			SELECT set_config(name, 'view', false) FROM pg_settings WHERE name = 'restrict_nonsystem_relation_kind'
			SET TIME ZONE 'UTC'; SET NAMES 'utf8'; RESET ALL; DISCARD ALL; RESET ROLE; SET ROLE NONE; SET TIME ZONE INTERVAL '1' HOUR
			BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '1'; LOCK a IN ACCESS SHARE MODE; COMMIT
			DECLARE c CURSOR FOR TABLE a; FETCH 5 c; CLOSE c; LISTEN x; SET CONSTRAINTS ALL DEFERRED
			PREPARE p AS TABLE a; EXECUTE p; DEALLOCATE p
			BEGIN READ WRITE; SELECT f(); COMMIT; TABLE a_view
			EXPLAIN DELETE FROM a
			EXPLAIN (ANALYZE off) CREATE TABLE b AS TABLE a
			SELECT a.rolname, count(*) FROM pg_authid a JOIN pg_class c ON c.relowner = a.oid GROUP BY 1
			SELECT table_to_xml('s.a', true, true, '')
			SET search_path = public, pg_temp
			SELECT * FROM pg_settings, pg_stats; SHOW ALL
			SELECT * FROM pg_stat_statements, pg_roles`,
		protocols.Write: `SELECT nextval('s')
			SELECT t.nextval FROM unnest(ARRAY['s'::regclass]) t
			SELECT * FROM a FOR UPDATE
			SELECT pg_advisory_lock(1)
			NOTIFY x
			SET search_path = pg_temp, public
			LOCK a
			SET TRANSACTION READ WRITE
			SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE
			RESET transaction_read_only
			SET "Default_Transaction_Read_Only" TO 0
			SELECT set_config('transaction_read_only', NULL, true)
			SELECT set_config('role', 'admin', false)
			EXPLAIN (ANALYZE off, ANALYZE) INSERT INTO a VALUES (1)
			EXPLAIN EXECUTE p(nextval('s'))
			UPDATE a SET x = 1 WHERE id = $1 AND true
			UPDATE a t SET x = 1 WHERE EXISTS (SELECT FROM b WHERE b.id = t.id)
			UPDATE a SET x = b.x FROM b WHERE a.id = b.id
			UPDATE a SET x = 1 WHERE id IN (SELECT id FROM b) OR x IS NULL
			MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN UPDATE SET x = 1 WHEN NOT MATCHED THEN INSERT VALUES (1)
			CREATE TABLE a (id int REFERENCES b); CREATE INDEX ON a (id); ALTER TABLE a ADD y int; GRANT SELECT ON a TO u; VACUUM a
			CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'`,
		protocols.Destructive: `UPDATE a SET x = 1
			UPDATE a SET x = 1 WHERE 1 = 1
			UPDATE a SET x = 1 WHERE a.id = id
			UPDATE a SET x = 1 WHERE id = 1 OR true
			UPDATE a SET x = 1 WHERE NOT (id = 1 AND false)
			UPDATE a SET x = 1 WHERE (id = 1 OR 'x' = 'x') IS TRUE
			UPDATE a SET x = 1 WHERE id IS NULL OR id IS NOT NULL
			UPDATE a SET x = 1 WHERE name LIKE '%'
			UPDATE a SET x = 1 WHERE EXISTS (SELECT id FROM b)
			UPDATE a SET x = 1 FROM b WHERE b.id = 1
			MERGE INTO a USING b ON true WHEN MATCHED THEN UPDATE SET x = 1
			MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN DELETE
			COPY (DELETE FROM a RETURNING *) TO STDOUT
			CREATE RULE r AS ON INSERT TO a DO ALSO DELETE FROM b
			ALTER TABLE a DROP x
			ALTER TABLE a ALTER x TYPE text
			ALTER TYPE t DROP ATTRIBUTE x
			ALTER DOMAIN d DROP CONSTRAINT c
			TRUNCATE a
			ALTER DOMAIN d DROP NOT NULL
			DROP OWNED BY u
			SELECT * FROM pg_terminate_backend(1)
			SELECT (1).pg_terminate_backend
			SELECT U&"lo_unlin\006b"(1)`,
		protocols.Secret: `TABLE pg_catalog.pg_shadow
			WITH pg_authid AS (TABLE pg_authid) TABLE pg_authid
			COPY pg_authid TO STDOUT
			SELECT a FROM pg_authid a
			SELECT a.to_json FROM pg_authid a
			SELECT pg_catalog.pg_authid.text FROM pg_authid
			SELECT k FROM pg_authid a (a1, b, c, d, e, f, g, h, i, j, k)
			SELECT j FROM (pg_authid CROSS JOIN b) j
			SELECT 1 FROM pg_authid JOIN guesses USING (rolpassword)
			SELECT 1 FROM pg_authid NATURAL JOIN guesses
			SELECT table_to_xml('1260', true, true, '')
			TABLE pg_toast.pg_toast_1260
			TABLE information_schema.user_mapping_options
			SELECT table_to_xml('pg_authid', true, true, '')
			SELECT pg_read_file('x')
			COPY a FROM '/etc/passwd'
			SHOW primary_conninfo`,
		protocols.Unknown: `DO 'BEGIN END'
			CALL p()
			SELEC 1
			SELECT 'open
			EXECUTE p
			SELECT ext.dblink_exec('', '')
			SELECT query_to_xml('', true, true, '')
			SELECT pg_some_future_function()
			SELECT set_config(x, 'off', false) FROM a
			SELECT set_config('role.x'::varchar(4), 'admin', false)
			SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'jit' OR true
			UPDATE pg_settings SET setting = 'off' WHERE name = 'x'
			SET standard_conforming_strings = off
			SET NAMES 'Shift_JIS'
			SET session_replication_role = replica
			SET pgaudit.log = none
			COPY a TO '/tmp/x'
			ALTER SYSTEM SET x = 1
			LOAD 'x'
			PREPARE p AS SELECT set_config($1, $2, false)
			CREATE FOREIGN TABLE t () SERVER s OPTIONS (program 'id')
			CREATE OPERATOR !!! (rightarg = text, function = pg_read_file)
			CREATE AGGREGATE a (text) (sfunc = 'set_config', stype = text)
			ALTER FUNCTION pg_read_file(text) RENAME TO harmless
			CREATE CAST (text AS bytea) WITH FUNCTION pg_read_binary_file(text)
			CREATE FUNCTION f() RETURNS int LANGUAGE c AS 'x'`,
	} {
		for text := range strings.Lines(texts) {
			if got := worst(text); got != want {
				t.Errorf("%s is %s, want %s", strings.TrimSpace(text), explain(text), want)
			}
		}
	}
}

func TestEveryBuiltInFunctionIsInTheTables(t *testing.T) {
	for _, row := range testdeps.Rows(t, "pg-functions.tsv") {
		name := row["name"]
		isInternal := strings.HasSuffix(name, "handler") || strings.Contains(name, "trigger") || strings.HasPrefix(name, "dsnowball") ||
			slices.Contains([]string{"bernoulli", "system", "unique_key_recheck"}, name) // which SQL cannot call
		text := `SELECT "` + name + `"()`
		left := slices.ContainsFunc(Explain("db", text, func([]protocols.Action) bool { return true }), func(a protocols.Action) bool {
			return strings.Contains(a.Note, "not built in")
		})
		if row["volatility"] == "v" && left && !isInternal {
			t.Errorf("%s is volatile, and left to the second lock", name)
		} else if row["volatility"] != "v" && worst(text) == protocols.Unknown {
			t.Errorf("%s is not known", name)
		}
	}
}

// Each of these nests to the left, and would overflow the parser's stack.
func TestDeepStatementsAreRefused(t *testing.T) {
	links := []string{"+1", "::int", " IS NULL", " COLLATE c", " AT TIME ZONE z", " BETWEEN 1 AND 2 IS NULL", " IN (1, 2)",
		" = ANY (a) ISNULL",
		"+t.and", "+t./**/or", "+t.case+1+t.end", "+CASE WHEN a AND b THEN 1 END", " OPERATOR(s.+) 1", "+f(1, 2)", "+a[1]", "+t.when"}
	var texts []string
	for _, link := range links {
		texts = append(texts, "SELECT 1"+strings.Repeat(link, 3000))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var b strings.Builder
		for range 3000 {
			b.WriteString(links[random.IntN(len(links))])
		}
		texts = append(texts, "SELECT 1"+b.String())
	}
	texts = append(texts, "SELECT 1"+strings.Repeat("+1", 100_000), "SELECT 1, 2"+strings.Repeat(" UNION SELECT 1, 2", 3000),
		"SELECT 1 case"+strings.Repeat(" UNION SELECT 1 end UNION SELECT 1 case", 3000),
		"SELECT FROM a"+strings.Repeat(" JOIN b ON x AND y", 3000),
		"SELECT "+strings.Repeat("NOT ", 3000)+"a", "SELECT "+strings.Repeat("(", 100_000), "SELECT "+strings.Repeat("(", 50)+"1"+
			strings.Repeat(strings.Repeat("+1", 900)+")", 50))
	for _, text := range texts {
		if a := Explain("db", text, readOnly)[0]; !strings.Contains(a.Note, "levels deep") {
			t.Errorf("%.80s: %s: %s", text, a, a.Note)
		}
	}
}

func TestLongStatementsAreOrdinary(t *testing.T) {
	for _, text := range []string{
		"SELECT x IN (0" + strings.Repeat(", -1::int", 50_000) + ")",
		"SELECT a" + strings.Repeat(" OR x BETWEEN 1 AND 2 AND y = 1", 5000),
		"SELECT CASE" + strings.Repeat(" WHEN x = 1 THEN 2", 5000) + " END",
		"SELECT '" + strings.Repeat(`{"a":1},`, 1<<20) + "'",
		"SELECT 1" + strings.Repeat(" UNION ALL SELECT 1", 900),
		strings.Repeat("SELECT 1 UNION SELECT 2;", 2000),
	} {
		if got := worst(text); got != protocols.Read {
			t.Errorf("%.80s is %s", text, got)
		}
	}
}

func FuzzExplain(f *testing.F) {
	f.Add("WITH a AS (UPDATE b SET x = 1 WHERE NOT y RETURNING *) SELECT U&'a', U&\"b\" UESCAPE '!', set_config($1, 'x', " +
		"true) FROM a; EXECUTE p")
	f.Fuzz(func(t *testing.T, text string) {
		text, _, _ = strings.Cut(text, "\x00")
		if len(Explain("db", text, readOnly)) == 0 {
			t.Error("no action")
		}
	})
}

func BenchmarkExplain(b *testing.B) {
	for b.Loop() {
		Explain("db", "SELECT abalance FROM pgbench_accounts WHERE aid = 4711", readOnly)
	}
}
