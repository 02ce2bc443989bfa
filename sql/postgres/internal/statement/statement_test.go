package statement

import "testing"

func TestTextHasNoLiteral(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 'a', E'b\\'', $x$d$x$, 1.5, 2, b'1', x'f', $1 -- e": "SELECT ?, ?, ?, ?, ?, ?, ?, $1",
		"ALTER ROLE r /* a */ PASSWORD 'b'\n'c';":                   "ALTER ROLE r PASSWORD ?",
		`SELECT U&'c' AS U&"d"`:                                     `SELECT ? AS ?`,
		"DO $$ a $$":                                                "DO ?",
		"SELEC 'a'":                                                 "SELEC ?",
		"SELECT 'a', 'b":                                            "",
		"; ; SELECT\n\t1":                                           "SELECT ?",
	} {
		if got := Read(text, nil)[0].Text; got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
