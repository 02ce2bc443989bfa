//go:build cgo

package statement

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"verbot/internal/testutil/testdeps"
)

// values are those that the grammar or the walker makes something of, and some that are hard to scan.
var values = []string{
	"0", "1", "2", "24", "54", "007", "2147483647", "2147483648", "00000000001", "1.5", "0.0", "99999999999999999999", "1e5", "1.", ".5",
	"1_0", "0x1",
	"''", "'%'", "'on'", "'off'", "'a'", "'!'", "'role'", "'work_mem'", "'primary_conninfo'", "'transaction_read_only'", "'pg_temp'",
	"'pg_authid'", "'rolpassword'",
	"'it''s'", "'--'", "'/*'", "'$$'", `'"'`, "'; DROP TABLE t; --'", "'é'", `'\'`, `'\''`, "'a'\n'b'", "'",
}

// anyLiteral knows less than shapeOf, so that it also changes what stands in comments, names and dollar quotes.
var anyLiteral = regexp.MustCompile(`'[^']*'|\b\d+(\.\d+)?\b`)

// agree reads texts through a cache, and reports how many it has read by an earlier one's shape.
func agree(t *testing.T, c *cache, texts ...string) (merged int) {
	t.Helper()
	seen := map[*Statement]string{}
	for _, text := range texts {
		got := c.read(text)
		if want, _ := parse(text, nil); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q, after %q:\n got %+v\nwant %+v", text, texts[0], got, want)
		}
		if len(got) == 0 {
			continue
		} else if first, is := seen[&got[0]]; !is {
			seen[&got[0]] = text
		} else if first != text {
			merged++
		}
	}
	return merged
}

var templates = map[string]bool{ // whether some values share a cache entry
	"SELECT a FROM t WHERE id = ? AND b > -? LIMIT 5":                     true,
	`INSERT INTO "t""1" (a) VALUES (?), (lower(?))`:                       true,
	"UPDATE t SET a = ? WHERE id = ?":                                     true,
	"UPDATE t SET a = 1 WHERE ? = ?":                                      true, // which names no column, whatever its values
	"DELETE FROM t WHERE a IN (?, $1)":                                    true,
	"SELECT ?; SELECT ?":                                                  false, // where the first ends depends on its value
	"SELECT nextval(?), ?::regclass":                                      true,
	"UPDATE t SET a = 1 WHERE b LIKE ?":                                   false,
	"SELECT set_config(?, ?, false)":                                      false,
	"SELECT set_config(?::text, 'off', false)":                            false,
	"SELECT set_config(name, 'x', false) FROM pg_settings WHERE name = ?": false,
	"SELECT 1; SELECT current_setting(?)":                                 false,
	"SELECT table_to_xml(?, true, true, '')":                              false,
	"SELECT rolname, ? FROM pg_authid":                                    false,
	"SELECT 1::float(?)":                                                  false,
	`SELECT * FROM U&"pg!005fauthid" UESCAPE ?`:                           false,
	"SET transaction_read_only = ?":                                       false,
	"EXPLAIN (ANALYZE ?) DELETE FROM t":                                   false,
	"COPY t TO ?":                                                         false,
	"CREATE FUNCTION f() RETURNS int AS ? LANGUAGE ?":                     false,
	"SELECT E?":           false,
	"SELECT $a$ ? $a$, ?": false,
	"SELECT 1 -- ?\n, ?":  false,
	"SELECT 1 /* ? */":    false,
	"SELECT 1e-?":         false,
	"WITH a AS (UPDATE t SET a = 1 WHERE b ILIKE ? RETURNING 1) SELECT 1.5": false,
}

func TestLiteralsWithAnEffectAreNotMerged(t *testing.T) {
	for template, shares := range templates {
		var texts []string
		for i, a := range values {
			for _, b := range []string{a, values[(i+1)%len(values)], "'off'"} {
				texts = append(texts, strings.ReplaceAll(strings.Replace(template, "?", a, 1), "?", b))
			}
		}
		if merged := agree(t, new(cache), texts...); (merged > 0) != shares {
			t.Errorf("%q: %d texts were read by another's shape", template, merged)
		}
	}
}

// TestCacheAgreesOnTheCorpus takes a sample of PostgreSQL's regression scripts, or all with -whole.
func TestCacheAgreesOnTheCorpus(t *testing.T) {
	files, _ := filepath.Glob(testdeps.Corpus(t, "pg-regress") + "/*.sql")
	random, c, comments := rand.New(rand.NewPCG(1, 2)), new(cache), regexp.MustCompile(`(?m)^--.*\n`)
	var all, merged int
	for _, file := range files {
		script, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for text := range strings.SplitSeq(comments.ReplaceAllString(strings.ToValidUTF8(string(script), "é"), ""), ";\n") {
			if !anyLiteral.MatchString(text) || !testdeps.All() && random.IntN(30) > 0 {
				continue
			}
			texts := []string{text}
			for round := range 4 {
				texts = append(texts, anyLiteral.ReplaceAllStringFunc(text, func(old string) string {
					for { // the first rounds keep each one's kind, and the last changes few
						value := values[random.IntN(len(values))]
						if round == 3 && random.IntN(3) > 0 {
							return old
						} else if round == 3 || kindOf(value) == kindOf(old) {
							return value
						} else if kindOf(old) == "" {
							return old
						}
					}
				}))
			}
			all, merged = all+len(texts), merged+agree(t, c, texts...)
		}
	}
	t.Logf("%d texts, of which %d were read by another's shape", all, merged)
	if merged < all/10 {
		t.Error("too few for the test to show much")
	}
}

func kindOf(literal string) string {
	shape, _, _ := shapeOf(literal, nil, nil)
	if len(shape) == 2 && shape[0] == 0 {
		return string(shape)
	}
	return ""
}

func FuzzCache(f *testing.F) {
	for template := range templates {
		f.Add(template, "'a'", "'%'")
		f.Add(template, "1", "0")
	}
	f.Fuzz(func(t *testing.T, template, a, b string) {
		all := template + " " + a + " " + b
		if strings.ToValidUTF8(all, "") == all && !strings.Contains(all, "\x00") {
			agree(t, new(cache), strings.ReplaceAll(template, "?", a), strings.ReplaceAll(template, "?", b))
		}
	})
}

func TestValuesAreReachedInOneWay(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if file != "literal.go" && !strings.HasSuffix(file, "_test.go") && strings.Contains(string(source), "AConst") {
			t.Errorf("%s gets at a literal by itself, unseen by the cache; use walker.literal", file)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	var c cache
	kept := c.read("SELECT 1")
	for i := range 3000 {
		c.put(fmt.Sprint(i, strings.Repeat(" ", MaxCachedText/2)), nil)
		if again := c.read("SELECT 2"); &again[0] != &kept[0] {
			t.Fatal("a reading that is in use was dropped")
		}
	}
	if held := (len(c.newer) + len(c.older)) * MaxCachedText / 2; held > 2*generationBytes {
		t.Errorf("it holds %d bytes", held)
	}
}

func BenchmarkReadByShape(b *testing.B) {
	for i := 0; b.Loop(); i++ {
		Read(fmt.Sprint("SELECT abalance FROM pgbench_accounts WHERE aid = ", i), nil)
	}
}
