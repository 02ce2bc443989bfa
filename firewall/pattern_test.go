package firewall

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestPattern(t *testing.T) {
	for _, c := range []struct{ glob, yes, no string }{
		{"/a/*", "/a/b /a/", "/a /a/b/c /ab"},
		{"/a/**", "/a /a/ /a/b/c", "/ab /b/a"},
		{"/a/**/z", "/a/z /a/b/c/z", "/az /a/bz"},
		{"/*.tgz", "/a.tgz", "/a/b.tgz /a.tgzx"},
		{"**:refs/heads/main", "acme/app:refs/heads/main", "acme/app:refs/heads/main2"},
		{"/[a]?", "/[a]?", "/ab"},
	} {
		for want, subjects := range map[bool]string{true: c.yes, false: c.no} {
			for _, s := range strings.Fields(subjects) {
				if got := NewPattern(c.glob).match(s, exactCase); got != want {
					t.Errorf("%s on %s: got %v", c.glob, s, got)
				}
			}
		}
	}
}

// A rule is reported as unreachable on the strength of contains, and looked up by stem, so neither may overstate.
func TestContainsAndStemAreSound(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	path := func(parts ...string) (s string) {
		for range 1 + rng.IntN(3) {
			s += "/" + parts[rng.IntN(len(parts))]
		}
		return s
	}
	globParts := []string{"a", "b", "*", "**", "a*", "**b"}
	for range 30_000 {
		p, q, s := NewPattern(path(globParts...)), NewPattern(path(globParts...)), path("a", "b", "ab", "")
		if q.match(s, exactCase) && p.contains(q) && !p.match(s, exactCase) {
			t.Fatalf("%s is said to contain %s, but only that matches %s", p.text, q.text, s)
		}
		if q.match(s, exactCase) && !strings.HasPrefix(s+"/", q.stem()+"/") {
			t.Fatalf("%s matches %s, which does not start with the stem %s", q.text, s, q.stem())
		}
	}
}

// Two globs meet if some text matches both, and for short ones all texts can be tried.
func TestMeets(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	glob := func() (s string) {
		for range 1 + random.IntN(3) {
			s += []string{"a", "b", "/", "*", "**"}[random.IntN(5)]
		}
		return s
	}
	texts := []string{""}
	for i := 0; len(texts[i]) < 6; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b", texts[i]+"/")
	}
	for range 1000 {
		p, q := NewPattern(glob()), NewPattern("a"+glob())
		// A reach does not stand for its own parent, as "/**" in a rule does.
		strict := regexp.MustCompile("^" + strings.NewReplacer("**", ".*", "*", "[^/]*").Replace(q.text) + "$")
		want := slices.ContainsFunc(texts, func(s string) bool { return p.Matches(s) && strict.MatchString(s) })
		if p.intersects(q) != want {
			t.Errorf("%s and %s: want %t", p.text, q.text, want)
		}
	}
}
