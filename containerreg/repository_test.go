package containerreg

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func TestGrammarIsThatOfTheRegistry(t *testing.T) {
	pieces := []string{
		"a", "b7", "Z", "0", ".", "_", "__", "-", "+", "/", ":", "@", "é", "\n", "sha256:", strings.Repeat("f", 31),
		strings.Repeat("e", 126),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		var s string
		for range 1 + random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		_, err := reference.WithName("host/" + strings.ToLower(s))
		got := [3]bool{repository(s).isValid(), isTag(s), digestRegexp().MatchString(s)}
		want := [3]bool{err == nil, reference.TagRegexp.FindString(s) == s, reference.DigestRegexp.FindString(s) == s}
		if got != want {
			t.Errorf("%q as a name, a tag and a digest: got %v, want %v", s, got, want)
		}
	}
}
