package postgres

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/discovery"
	"verbot/sql/postgres/pgauth"
)

var urlSchemes = []string{"postgres", "postgresql"}

func discoverDatabases(f *discovery.Finder) {
	inProject := projectDatabaseVariables(f)
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		scheme, _, isURL := strings.Cut(strings.TrimSpace(value), "://")
		if !isURL || !slices.Contains(urlSchemes, scheme) || !protocols.IsAlphanumericOr(name, "_") {
			continue
		}
		db, err := pgauth.ParseURL(strings.TrimSpace(value))
		if err != nil {
			f.Note("$%s is left out: %v", name, err)
			continue
		}
		o := discovery.Offer{ID: "postgres:" + name, About: fmt.Sprintf("PostgreSQL at %s, with $%s", db.At, name),
			Ticked: name == "DATABASE_URL",
			Lines: []string{
				fmt.Sprintf("credential %s postgres from=env:%s", f.CredentialName("db-"+name), name), "use postgres read-only",
			}}
		if slices.Contains(inProject, name) {
			o.Caution = "the project sets this variable too, so a guest may have chosen its value"
		}
		f.Offer(o)
	}
}

// projectDatabaseVariables returns the names of the variables that the project sets to a database. Their values are not used.
func projectDatabaseVariables(f *discovery.Finder) (names []string) {
	for _, file := range []string{".env", ".env.local", ".envrc"} {
		for line := range strings.Lines(f.ProjectFile(f.Project, file)) {
			name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
			scheme, _, _ := strings.Cut(strings.Trim(value, ` "'`), "://")
			name = strings.TrimSpace(name)
			if !protocols.IsAlphanumericOr(name, "_") || len(name) > 64 || !slices.Contains(urlSchemes, scheme) {
				continue
			}
			names = append(names, name)
			if os.Getenv(name) == "" {
				f.Note("the project's %s sets %s, which is not used, since a guest can write there; "+
					"to be offered that database, export the variable yourself", file, name)
			}
		}
	}
	return names
}
