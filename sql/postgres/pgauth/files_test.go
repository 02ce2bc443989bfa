package pgauth

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"verbot/swap"
)

func clearFileVariables(t *testing.T) {
	for _, name := range []string{"PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY", "PGPASSFILE", "PGSERVICE", "PGSERVICEFILE"} {
		t.Setenv(name, "")
	}
}

func TestLoginFiles(t *testing.T) {
	clearFileVariables(t)
	for address, want := range map[string]string{
		"postgres://me@db.example.test/app?sslrootcert=/a%20b/ca.pem&sslcert=/c.pem&sslkey=/k.pem": "[/a b/ca.pem /c.pem] [/k.pem]",
		`"postgres://me@db.example.test/app?sslmode=verify-ca&sslrootcert=/ca.pem"`:                "[/ca.pem] []",
		"host=db.example.test sslrootcert = '/a b/ca.pem' sslkey=/100%.pem":                        "[/a b/ca.pem] [/100%.pem]",
		"postgres://me@db.example.test/app?sslrootcert=system":                                     "[] []",
		"postgres://me@db.example.test/app?sslrootcert=/first.pem&sslrootcert=/c++/ca.pem":         "[/c++/ca.pem] []",
	} {
		if got := fmt.Sprint(LoginFiles(&swap.Database{URL: swap.NewSecret(address)})); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestLoginFilesThatVariablesName(t *testing.T) {
	clearFileVariables(t)
	t.Setenv("PGSSLROOTCERT", "/env/ca.pem")
	t.Setenv("PGSSLKEY", "/env/key.pem")
	for address, want := range map[string]string{
		"postgres://me@db.example.test/app":                     "[/env/ca.pem] [/env/key.pem]",
		"postgres://me@db.example.test/app?sslrootcert=/ca.pem": "[/env/ca.pem /ca.pem] [/env/key.pem]",
	} {
		if got := fmt.Sprint(LoginFiles(&swap.Database{URL: swap.NewSecret(address)})); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestLoginFilesThatAServiceNames(t *testing.T) {
	file := filepath.Join(t.TempDir(), "services")
	if err := os.WriteFile(file, []byte("[prod]\nsslrootcert=/ca.pem\nsslkey=/k.pem\npassfile=/passwords\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	clearFileVariables(t)
	want := fmt.Sprintf("[/ca.pem] [%s /k.pem /passwords]", file)
	byURL := &swap.Database{URL: swap.NewSecret("postgres://db.example.test/app?service=prod&servicefile=" + file)}
	if got := fmt.Sprint(LoginFiles(byURL)); got != want {
		t.Errorf("by the URL: got %s, want %s", got, want)
	}
	t.Setenv("PGSERVICE", "prod")
	t.Setenv("PGSERVICEFILE", file)
	if got := fmt.Sprint(LoginFiles(nil)); got != want {
		t.Errorf("by variables: got %s, want %s", got, want)
	}
}
