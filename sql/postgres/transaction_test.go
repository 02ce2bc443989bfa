//go:build cgo

package postgres

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestWhatTheServerRuns(t *testing.T) {
	const path = `SET LOCAL "search_path" = E'p'`
	for _, c := range []struct {
		name  string
		bench fakeSession
		sent  []string
		want  []string
	}{
		{"each transaction is locked", fakeSession{}, []string{"TABLE t", "BEGIN READ WRITE", "TABLE t", "TABLE u"},
			[]string{lockStatement, "TABLE t", "BEGIN READ WRITE", lockStatement, "TABLE t", "TABLE u"}},
		{"DISCARD ALL stands alone", fakeSession{}, []string{"DISCARD ALL"}, []string{"DISCARD ALL"}},
		{"allowed writes are left alone", fakeSession{mode: allowing, pooled: true}, []string{"SET a.b = 1", "TABLE t"},
			[]string{"SET a.b = 1", "TABLE t"}},
		{"only the write of a message is unlocked", fakeSession{mode: asking}, []string{"TABLE t; INSERT INTO t VALUES (1)"},
			[]string{
				"BEGIN", "SAVEPOINT", "SET LOCAL transaction_read_only = on", "TABLE t", "RELEASE", "INSERT INTO t VALUES (1)", "COMMIT",
			}},
		{"a pooled read is rolled back", fakeSession{pooled: true}, []string{"TABLE t", "BEGIN", "TABLE t", "COMMIT"},
			[]string{"BEGIN READ ONLY", path, "TABLE t", "ROLLBACK", "BEGIN", path, lockStatement, "TABLE t", "ROLLBACK"}},
		{"an approved write is committed", fakeSession{mode: asking, pooled: true}, []string{"INSERT INTO t VALUES (1)", "VACUUM t"},
			[]string{"BEGIN", path, "INSERT INTO t VALUES (1)", "COMMIT", "VACUUM t"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var sent []byte
			for _, text := range c.sent {
				sent = append(sent, encode(query(text))...)
			}
			c.bench.run(t, sent)
			for i, text := range c.bench.ran {
				c.bench.ran[i], _, _ = strings.Cut(text, " verbot_") // the savepoint's name is random
			}
			if got := slices.DeleteFunc(c.bench.ran, isInternal); !slices.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestAnOldServerIsCheckedBeforeTheCommit(t *testing.T) {
	for version, want := range map[string]bool{"13.16": true, "15.4 (Debian 15.4-1)": true, "16.0": false, "18beta1": false} {
		b := &fakeSession{version: version}
		b.run(t, encode(query("SELECT f(); COMMIT")))
		if checked := slices.Equal(b.ran[len(b.ran)-2:], []string{checkUnchanged, "COMMIT"}); checked != want {
			t.Errorf("version %s ran %q", version, b.ran)
		}
	}
}

func TestASavedValueStaysText(t *testing.T) {
	for _, c := range [][3]string{
		{`a."b`, `'; \ é`, `SET LOCAL "a.""b" = E'\x27; \x5c \xc3\xa9'`},
		{"search_path", `"$user", App,"a, ""b"""`, `SET LOCAL "search_path" = E'$user', E'app', E'a, "b"'`},
		{"search_path", "", `SET LOCAL "search_path" = E''`},
		{"datestyle", "ISO, MDY", `SET LOCAL "datestyle" = E'ISO, MDY'`},
	} {
		if got := setLocal(c[0], c[1]); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}

func TestOptionsAreSentAsOptions(t *testing.T) {
	given := map[string]string{"user": "u", "Work_Mem": "1MB", "options": `-c search_path=a,\ b\\ --TimeZone=UTC -c work_mem=2MB`}
	settings, err := settingsOf(given)
	want := map[string]string{"work_mem": "1MB", "timezone": "UTC", "options": `-c search_path=a,\ b\\`}
	got := startupParameters(settings, given)
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestATableHasShortNames(t *testing.T) {
	got := strings.Join(Explain("db", `TABLE app."a.b"`, readOnly)[0].Aliases, " ")
	if want := "a%2Eb app app.a%2Eb"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStatementAboutTheServerSaysSo(t *testing.T) {
	for _, text := range []string{"DROP DATABASE other", "CREATE ROLE r", "GRANT a TO b"} {
		if note := Explain("db", text, readOnly)[0].Note; !strings.Contains(note, "beyond this database") {
			t.Errorf("%s has the note %q", text, note)
		}
	}
}
