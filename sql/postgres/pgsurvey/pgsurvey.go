// Package pgsurvey asks PostgreSQL for the privileges of a credential's role.
package pgsurvey

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/protocols/spec"
	"verbot/protocols/survey"
	"verbot/sql/postgres/pgauth"
	"verbot/swap"
)

type surveyor struct{ *survey.Survey }

// Auditor returns that of a PostgreSQL credential, or nil for another credential.
func Auditor(_ *spec.Config, s *survey.Survey) *survey.Auditor {
	if s.Credential.Kind != pgauth.Kind {
		return nil
	}
	return &survey.Auditor{Audit: surveyor{s}.audit, Try: surveyor{s}.try}
}

//go:embed privileges.sql
var privilegesQuery string

const maxTables = 2000 // the query returns one more

// privileges is the result of privilegesQuery.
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

func (s surveyor) audit(ctx context.Context) error {
	databases := s.Secrets.Databases()
	if len(databases) == 0 {
		return errors.New("its source does not say where the database is")
	}
	d := databases[0]
	if !s.Reaches(d.At) {
		return nil
	}
	has, err := s.privileges(ctx, d)
	if err != nil {
		return fmt.Errorf("%s: %w", d.At, err)
	}
	detail := fmt.Sprintf("database %s; attributes %s; member of %s", d.Name, survey.List(has.Attributes), survey.List(has.Roles))
	if has.Owns {
		detail += "; owns the database"
	}
	s.AddAccount("PostgreSQL", d.At, has.User, detail)
	if len(has.Databases) > 0 {
		s.Note("it may also connect to %s, whose tables are not listed", survey.List(has.Databases))
	}
	if len(has.Tables) > maxTables {
		s.Note("only the first %d tables are listed, which is the limit", maxTables)
	}
	add := func(granted bool, name, statement string) {
		resource := d.Name + "/" + name
		s.Probes = append(s.Probes, survey.Probe{
			To: d.At, Protocol: "postgres", Granted: survey.GrantOf(granted), Database: d.Name, Body: statement,
			Resource: resource, Scope: strings.ReplaceAll(resource, "{name}", "*"),
		})
	}
	for _, t := range has.Tables[:min(len(has.Tables), maxTables)] {
		name := t.Schema + "." + t.Name
		table := quoted(t.Schema) + "." + quoted(t.Name)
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
		s.Note("it can run programs on the server, which only a rule with no mode lets through unasked")
	}
	return nil
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (s surveyor) privileges(ctx context.Context, d swap.GuestDatabase) (has privileges, err error) {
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
		return has, survey.ErrUnexpectedForm
	}
	return has, conn.Exec(ctx, "ROLLBACK").Close()
}

// A loginError is a refusal to log in, by the server or by the proxy.
type loginError struct{ *pgconn.PgError }

func (e loginError) Error() string { return strings.TrimPrefix(e.Message, "verbot: ") }

func (s surveyor) connect(ctx context.Context, d swap.GuestDatabase) (*pgconn.PgConn, error) {
	// Each value is given, so that none comes from the host's own variables or files. The proxy sees to TLS.
	config, err := pgconn.ParseConfig("host=localhost user=none password=none sslmode=disable sslrootcert='' sslcert='' sslkey='' " +
		"sslnegotiation=postgres channel_binding=disable require_auth=password target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	config.Host, config.Port = d.At.Host, d.At.Port
	config.Database = d.Name
	config.User, config.Password = d.User, d.Placeholder
	config.RuntimeParams = map[string]string{"application_name": "verbot-audit"}
	config.DialFunc = s.Dial
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, loginError{refused}
	}
	return conn, err
}

// try logs in, and runs nothing.
func (s surveyor) try(ctx context.Context) survey.Trial {
	databases := s.Secrets.Databases()
	if len(databases) == 0 || !s.Reaches(databases[0].At) {
		return s.Skipped()
	}
	d := databases[0]
	conn, err := s.connect(ctx, d)
	const invalidAuthorization = "28" // a class of SQLSTATE
	refused, ok := errors.AsType[loginError](err)
	if ok && strings.HasPrefix(refused.Code, invalidAuthorization) {
		return survey.Trial{Outcome: survey.Rejected, Detail: fmt.Sprintf("%s: %v", d.At, err)}
	} else if err != nil {
		return survey.Trial{Outcome: survey.Unreachable, Detail: fmt.Sprintf("%s: %v", d.At, err)}
	}
	defer conn.Close(ctx)
	return survey.Trial{Outcome: survey.NotRejected, Detail: fmt.Sprintf("%s lets %s log in to %s", d.At, d.User, d.Name)}
}
