package swap

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseDatabase(t *testing.T) {
	for _, name := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGAPPNAME", "PGTZ", "PGOPTIONS", "PGSERVICE", "PGSSLROOTCERT"} {
		t.Setenv(name, "")
	}
	for given, want := range map[string]string{
		"postgres://app:hush%2Fhush@DB.example.test/shop":                         "db.example.test:5432 app shop hush/hush ",
		`"postgresql://app:hush@[::1]:5433/shop?schema=app&sslmode=no-verify"`:    "[::1]:5433 app shop hush schema=app",
		"postgres://app:hush@db.example.test?options=endpoint%3Dx":                "db.example.test:5432 app app hush ",
		"user=app password='hush hush' host=db.example.test port=6432 dbname=a/b": "db.example.test:6432 app a/b hush hush ",
		"postgresql+asyncpg://app:hush@db.example.test/shop":                      "db.example.test:5432 app shop hush ",
		"postgres://app:a@hush@db.example.test/shop":                              "it is not a valid URL",
		"postgres://app:1/hush@db.example.test/shop":                              "it is not a valid URL",
		"hush":                               "it is not a URL",
		"mysql://app:hush@db.example.test/a": "it is not a URL",
		"postgres://app:hush@db.example.test:port/shop":          "it is not a valid URL",
		"postgres://app:hush@/shop?host=/run/postgresql":         "its host is no name or address",
		"postgres://app:hush@a.example.test,b.example.test/shop": "it names several hosts",
	} {
		d, err := ParseDatabase(given)
		if err != nil && (!strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: got %v, want %s", given, err, want)
		} else if err == nil {
			got := fmt.Sprint(d.At, " ", d.User, " ", d.Name, " ", d.password.Reveal(), " ", d.Options.Encode())
			if got != want {
				t.Errorf("%s: got %q, want %q", given, got, want)
			}
		}
	}
}

func TestOnlyDistinctivePasswordsAreScrubbed(t *testing.T) {
	d := &Database{User: "reporting_user", Name: "shop"}
	for password, want := range map[string]bool{
		"": false, "postgres": false, "password": false, "reporting_user": false, "s3cr3t": false, "s3cr3t-99": true,
		"correcthorsebattery": true,
	} {
		if got := d.distinctive(password); got != want {
			t.Errorf("%q: got %v", password, got)
		}
	}
}

func TestAPasswordIsScrubbedOnceAReloadNamesItsDatabase(t *testing.T) {
	const password = "correct-horse-battery"
	for name, before := range map[string]Kind{"a database with no URL": Postgres, "another kind": Token} {
		value := password
		if before == Token {
			value = "postgres://me:" + password + "@db.example.test/app"
		}
		vault, c := NewVault(nil, func(*SourceError) {}), credential(value)
		c.Kind = before
		vault.Load([]Credential{c})

		c.Kind = Postgres
		c.Database, _ = ParseDatabase("postgres://me@db.example.test/app")
		if _, err := vault.Load([]Credential{c}).all[0].Read(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := vault.Scrub(password); got != vault.Placeholders()["api"] {
			t.Errorf("after %s: the password came as %s", name, got)
		}
	}
}
