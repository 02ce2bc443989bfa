package setup

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"verbot/internal/policy"
	"verbot/sql/postgres/pgauth"
)

var (
	postgresSchemes = []string{"postgres", "postgresql"}
	otherDatabases  = []string{"mysql", "mariadb", "mongodb", "mongodb+srv", "redis", "rediss", "sqlserver"}
)

func (s *survey) databases() {
	inProject := s.projectsDatabases()
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		scheme, _, isURL := strings.Cut(strings.TrimSpace(value), "://")
		if isURL && slices.Contains(otherDatabases, scheme) {
			s.note("$%s is left out, since verbot cannot keep %s read-only", name, scheme)
		}
		if !isURL || !slices.Contains(postgresSchemes, scheme) || !policy.ConsistsOf(name, "_") {
			continue
		}
		db, err := pgauth.ParseURL(strings.TrimSpace(value))
		if err != nil {
			s.note("$%s is left out: %v", name, err)
			continue
		}
		o := Offer{ID: "postgres:" + name, About: fmt.Sprintf("PostgreSQL at %s, with $%s", db.At, name), Ticked: name == "DATABASE_URL",
			Lines: []string{
				fmt.Sprintf("credential %s postgres from=env:%s", s.credential("db-"+name), name), "use postgres read-only",
			}}
		if slices.Contains(inProject, name) {
			o.Caution = "the project sets this variable too, so a guest may have chosen its value"
		}
		s.offer(o)
	}
}

// projectsDatabases returns the names of the variables that the project sets to a database. Their values are not used.
func (s *survey) projectsDatabases() (names []string) {
	for _, file := range []string{".env", ".env.local", ".envrc"} {
		for line := range strings.Lines(s.projectsFile(s.project.Root, file)) {
			name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
			scheme, _, _ := strings.Cut(strings.Trim(value, ` "'`), "://")
			name = strings.TrimSpace(name)
			if !policy.ConsistsOf(name, "_") || len(name) > 64 || !slices.Contains(postgresSchemes, scheme) {
				continue
			}
			names = append(names, name)
			if os.Getenv(name) == "" {
				s.note("the project's %s sets %s, which is not used, since a guest can write there; "+
					"to be offered that database, export the variable yourself", file, name)
			}
		}
	}
	return names
}
