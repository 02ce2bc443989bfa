package pgauth

import (
	"fmt"
	"strings"
	"testing"

	"verbot/protocols"
	"verbot/swap"
	"verbot/swap/source"
)

func TestParseURL(t *testing.T) {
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
		d, config, err := parse(given)
		if err != nil && (!strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: got %v, want %s", given, err, want)
		} else if err == nil {
			got := fmt.Sprint(d.At, " ", d.User, " ", d.Name, " ", config.Password, " ", d.Options.Encode())
			if got != want {
				t.Errorf("%s: got %q, want %q", given, got, want)
			}
		}
	}
}

func TestAPasswordIsScrubbedOnceAReloadNamesItsDatabase(t *testing.T) {
	const password = "correct-horse-battery"
	for name, before := range map[string]*swap.Kind{"a database with no URL": Kind, "another kind": swap.Token} {
		t.Setenv("SECRET", password)
		if before == swap.Token {
			t.Setenv("SECRET", "postgres://me:"+password+"@db.example.test/app")
		}
		vault := swap.NewVault(nil, func(*swap.SourceError) {})
		c := swap.Credential{Name: "db", Kind: before, Source: source.Env("SECRET")}
		vault.Load([]swap.Credential{c})

		c.Kind = Kind
		c.Database, _ = ParseURL("postgres://me@db.example.test/app")
		c.Hosts = []swap.Host{swap.HostOf(c.Database.At)}
		set := vault.Load([]swap.Credential{c})
		placeholder, _ := set.Placeholder("db")
		issued, err := set.FindLogin(c.Database.At, Kind, protocols.Password(placeholder))
		if err == nil {
			_, err = issued.Read(t.Context())
		}
		if got := vault.Scrub(password); err != nil || got != placeholder {
			t.Errorf("after %s: the password came as %s (%v)", name, got, err)
		}
	}
}
