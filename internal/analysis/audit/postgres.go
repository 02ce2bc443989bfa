package audit

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/sql/postgres"
	"verbot/swap"
)

//go:embed postgres.sql
var privilegesQuery string

const maxTables = 2000 // the query returns one more

// privileges is the answer to privilegesQuery.
type privileges struct {
	User                         string
	Attributes, Roles, Databases []string
	Creates, Owns                bool
	Schemas                      []struct {
		Name    string
		Creates bool
	}
	Tables []struct {
		Schema, Name                                               string
		Select, Insert, Update, Delete, Truncate, Owns, OwnsSchema bool
	}
}

func (s *survey) postgres(ctx context.Context) error {
	databases := s.secrets.Databases()
	if len(databases) == 0 {
		return errors.New("its source does not say where the database is")
	}
	d := databases[0]
	if !s.reaches(d.At) {
		return nil
	}
	has, err := s.privileges(ctx, d)
	if err != nil {
		return fmt.Errorf("%s: %w", d.At, err)
	}
	detail := fmt.Sprintf("database %s; attributes %s; member of %s", d.Name, listOf(has.Attributes), listOf(has.Roles))
	if has.Owns {
		detail += "; owns the database"
	}
	s.account("PostgreSQL", d.At, has.User, detail)
	if len(has.Databases) > 0 {
		s.note("it may also connect to %s, whose tables are not listed", listOf(has.Databases))
	}
	if len(has.Tables) > maxTables {
		s.note("only the first %d tables are listed, which is the limit", maxTables)
	}
	add := func(granted bool, name, statement string) {
		resource := d.Name + "/" + name
		s.probes = append(s.probes, probe{
			to: d.At, protocol: postgres.Name, granted: grantOf(granted), database: d.Name, body: statement,
			resource: resource, scope: strings.ReplaceAll(resource, "{name}", "*"),
		})
	}
	for _, t := range has.Tables[:min(len(has.Tables), maxTables)] {
		name, table := t.Schema+"."+t.Name, quoted(t.Schema)+"."+quoted(t.Name)
		add(t.Select, name, "SELECT * FROM "+table)
		add(t.Insert, name, "INSERT INTO "+table+" DEFAULT VALUES")
		add(t.Update, name, "UPDATE "+table+" SET a = 1 WHERE a = 2")
		add(t.Delete, name, "DELETE FROM "+table+" WHERE a = 2")
		add(t.Truncate, name, "TRUNCATE "+table)
		add(t.Owns, name, "ALTER TABLE "+table+" ADD a int")
		add(t.Owns || t.OwnsSchema, name, "DROP TABLE "+table)
	}
	for _, schema := range has.Schemas {
		add(schema.Creates, schema.Name+".{name}", "CREATE TABLE "+quoted(schema.Name)+`."{name}" ()`)
	}
	add(has.Creates, "{name}", `CREATE SCHEMA "{name}"`)
	if slices.Contains(has.Attributes, "superuser") || slices.Contains(has.Roles, "pg_execute_server_program") {
		s.note("it can run programs on the server, which only a rule with no mode lets through unasked")
	}
	return nil
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (s *survey) privileges(ctx context.Context, d swap.GuestDatabase) (has privileges, err error) {
	conn, err := s.connect(ctx, d)
	if err != nil {
		return has, err
	}
	defer conn.Close(ctx)
	// A pooler would refuse these settings at login, or keep them for its next client.
	results, err := conn.Exec(ctx, "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp;"+privilegesQuery).ReadAll()
	if err != nil {
		return has, err
	}
	rows := results[len(results)-1].Rows
	if len(rows) != 1 || len(rows[0]) != 1 || json.Unmarshal(rows[0][0], &has) != nil {
		return has, errNotUnderstood
	}
	return has, conn.Exec(ctx, "ROLLBACK").Close()
}

// A loginError is a refusal to log in, by the server or by the proxy.
type loginError struct{ *pgconn.PgError }

func (e loginError) Error() string { return strings.TrimPrefix(e.Message, "verbot: ") }

func (s *survey) connect(ctx context.Context, d swap.GuestDatabase) (*pgconn.PgConn, error) {
	// Each value is given, so that none comes from the host's own variables or files. The proxy sees to TLS.
	config, err := pgconn.ParseConfig("host=localhost user=none password=none sslmode=disable sslrootcert='' sslcert='' sslkey='' " +
		"sslnegotiation=postgres channel_binding=disable require_auth=password target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	config.Host, config.Port, config.Database, config.User, config.Password = d.At.Host, d.At.Port, d.Name, d.User, d.Placeholder
	config.RuntimeParams = map[string]string{"application_name": "verbot-audit"}
	config.DialFunc, config.LookupFunc = s.dial, func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refused, is := errors.AsType[*pgconn.PgError](err); is {
		return nil, loginError{refused}
	}
	return conn, err
}

// tryPostgres logs in, and runs nothing.
func (s *survey) tryPostgres(ctx context.Context) Trial {
	databases := s.secrets.Databases()
	if len(databases) == 0 || !s.reaches(databases[0].At) {
		return s.notTried()
	}
	d := databases[0]
	conn, err := s.connect(ctx, d)
	const invalidAuthorization = "28" // a class of SQLSTATE
	refused, is := errors.AsType[loginError](err)
	if is && strings.HasPrefix(refused.Code, invalidAuthorization) {
		return Trial{Rejected, fmt.Sprintf("%s: %v", d.At, err)}
	} else if err != nil {
		return Trial{Unreachable, fmt.Sprintf("%s: %v", d.At, err)}
	}
	defer conn.Close(ctx)
	return Trial{NotRejected, fmt.Sprintf("%s lets %s log in to %s", d.At, d.User, d.Name)}
}
