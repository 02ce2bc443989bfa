package swap

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/cryptotest"

	"verbot/protocols"
)

// encodings write a value, among other text, in each way that must be seen through.
var encodings = map[string]func(string) string{
	"plain":  func(v string) string { return "say " + v + v + " and " + v },
	"query":  func(v string) string { return "a=" + url.QueryEscape(v) + "&b" },
	"hex":    func(v string) string { return hex.EncodeToString([]byte("x" + v)) },
	"HEX":    func(v string) string { return fmt.Sprintf("%X\n", v) },
	"json":   func(v string) string { return `"` + strings.ReplaceAll(v, "/", `\/`) + `"` },
	"lower%": func(v string) string { return strings.NewReplacer("+", "%2b", "/", "%2f").Replace(v) },
	"b64+0":  func(v string) string { return base64.StdEncoding.EncodeToString([]byte(v)) },
	"b64+1":  func(v string) string { return base64.StdEncoding.EncodeToString([]byte("bot:" + v + " more")) },
	"b64+2":  func(v string) string { return `"` + base64.StdEncoding.EncodeToString([]byte("user:"+v)) + `"` },
	"b64url": func(v string) string { return base64.RawURLEncoding.EncodeToString([]byte("Bearer " + v + "!")) },
}

// seeded makes a test repeatable. Placeholders are drawn from the seed too: a random one may hold a few bytes of the secret by chance.
func seeded(t *testing.T, seed uint64) *rand.Rand {
	cryptotest.SetGlobalRandom(t, seed)
	return rand.New(rand.NewPCG(seed, seed+1))
}

// cut splits text into pieces of random sizes.
func cut(rng *rand.Rand, text string) (pieces [][]byte) {
	for most := 1 + rng.IntN(len(text)); text != ""; {
		n := min(1+rng.IntN(most), len(text))
		pieces, text = append(pieces, []byte(text[:n])), text[n:]
	}
	return pieces
}

func TestAStreamThatNeverSettlesStillEndsItsValues(t *testing.T) {
	set, _ := load(credential("pass}word]-0123456789"))
	for piece, want := range map[string]bool{`{"n":1}`: true, `[1]`: true, `{"n":"pass}wo`: false} {
		scrubber := set.Scrubber(own)
		scrubber.NeverFlush()
		got := string(scrubber.Feed([]byte(piece), false))
		if scrubber.Holding() {
			got += string(scrubber.Flush())
		}
		if (got == piece) != want {
			t.Errorf("%s: got %s after a pause", piece, got)
		}
	}
}

func TestNoSplitHidesASecret(t *testing.T) {
	rng := seeded(t, 5)
	for _, token := range []string{realToken, realToken + "x", realToken + "xy", "short?>~pw", "ghp_" + strings.Repeat("aB3", 12)} {
		set, placeholder := load(credential(token))
		for name, encode := range encodings {
			for range 200 {
				s := set.Scrubber(own)
				var got []byte
				for _, piece := range cut(rng, encode(token)) {
					got = append(got, s.Feed(piece, false)...)
				}
				got = append(got, s.Feed(nil, true)...)
				if string(got) != encode(placeholder) {
					t.Fatalf("%s, %s:\n got %s\nwant %s", token, name, got, encode(placeholder))
				}
			}
		}
	}
}

func TestNoPauseLetsASecretOut(t *testing.T) {
	rng := seeded(t, 7)
	set, placeholder := load(credential(realToken))
	for name, encode := range encodings {
		for range 300 {
			s, text := set.Scrubber(own), encode(realToken)
			s.KeepLength()
			var got []byte
			for _, piece := range cut(rng, text) {
				got = append(append(got, s.Feed(piece, false)...), s.Flush()...)
			}
			got = append(got, s.Feed(nil, true)...)
			if len(got) != len(text) {
				t.Fatalf("%s: the length changed:\n%s\n%s", name, text, got)
			}
			for _, n := range patternsOf(realToken, placeholder, "") {
				if bytes.Contains(got, n.text[:n.publicLength+unguessable+1]) || bytes.Contains(got, n.text[len(n.text)-4:]) {
					t.Fatalf("%s: %s has part of %s", name, got, n.text)
				}
			}
		}
	}
}

func TestHoldingBackTellsNothingOfTheSecret(t *testing.T) {
	set, _ := load(credential(realToken))
	for n := 1; n < unguessable; n++ {
		right, wrong := set.Scrubber(own), set.Scrubber(own)
		a := string(right.Feed([]byte("echo "+realToken[:n]), false)) + "|" + string(right.Flush())
		b := string(wrong.Feed([]byte("echo "+realToken[:n-1]+"Z"), false)) + "|" + string(wrong.Flush())
		if a[:len(a)-1] != b[:len(b)-1] {
			t.Errorf("a right guess gives %q, and a wrong one %q", a, b)
		}
	}
	if got := set.Scrubber(own).Feed([]byte("data: s3cr3t\n\n"), false); string(got) != "data: s3cr3t\n\n" {
		t.Errorf("an event was held back: %q", got)
	}
}

func TestPartsOfASecretAreScrubbedFromItsOwnHost(t *testing.T) {
	token := "sk-ant-api03-" +
		base64.RawURLEncoding.EncodeToString([]byte("the quick brown fox jumps over the lazy dog, and then it runs on home"))
	set, _ := load(credential(token))
	wrapped := regexp.MustCompile(".{76}").ReplaceAllString(base64.StdEncoding.EncodeToString([]byte("Bearer "+token)), "$0\n")
	decoded, err := base64.StdEncoding.DecodeString(string(set.Scrubber(own).Feed([]byte(wrapped), true)))
	shortened := string(set.Scrubber(own).Feed([]byte(token[:61]+"..."), true))
	for i := 13; i+24 <= len(token); i++ {
		part := token[i : i+24]
		if err != nil || strings.Contains(string(decoded)+shortened, part) {
			t.Fatalf("%s is in %s or %s (%v)", part, decoded, shortened, err)
		}
	}
}

func TestAShortSecretLeavesOtherHostsAlone(t *testing.T) {
	set, placeholder := load(credential("admin"))
	for from, want := range map[protocols.Endpoint]string{own: placeholder, other: "admin"} {
		if got := string(set.Scrubber(from).Feed([]byte("admin"), true)); got != want {
			t.Errorf("from %v: got %s", from, got)
		}
	}
}

func TestOneSecretInTwoCredentials(t *testing.T) {
	second := credential(realToken)
	second.Name, second.Hosts = "second", []Host{{At: other}}
	set := NewVault(nil, nil).Load([]Credential{credential(realToken), second})
	for i, from := range []protocols.Endpoint{own, other} {
		if got := string(set.Scrubber(from).Feed([]byte(realToken), true)); got != set.all[i].Placeholder {
			t.Errorf("from %v came %s, which may not go back there", from, got)
		}
	}
}

func TestScrubHeader(t *testing.T) {
	const token = "ghp_abcDEF123abcDEF123abcDEF123abcDEF123"
	set, placeholder := load(credential(token))
	h := http.Header{"Location": {"/?t=" + token}}
	h.Set("X-"+token, "1")
	set.Scrubber(other).Header(h)
	if fmt.Sprint(h) != "map[Location:[/?t="+placeholder+"]]" {
		t.Error(h)
	}
}

func TestNoSplitHidesAPlaceholder(t *testing.T) {
	rng := seeded(t, 9)
	set, placeholder := load(credential(realToken))
	texts := []string{
		regexp.MustCompile("..").ReplaceAllString(hex.EncodeToString([]byte(placeholder)), "%$0"),
		regexp.MustCompile(".{8}").ReplaceAllString(base64.StdEncoding.EncodeToString([]byte(placeholder)), "$0\r\n"),
		"%" + placeholder, placeholder[4:],
	}
	for _, encode := range encodings {
		texts = append(texts, encode(placeholder))
	}
	for _, text := range texts {
		for range 200 {
			var left, leftForOwn []byte
			var trip *Trip
			wire, ownWire := set.Tripwire(other), set.Tripwire(own)
			for _, piece := range cut(rng, text) {
				out, _ := ownWire.Feed(piece, false)
				leftForOwn = append(leftForOwn, out...)
				if trip == nil {
					out, trip = wire.Feed(piece, false)
					left = append(left, out...)
				}
			}
			if trip == nil || trip.Credential != "api" || string(leftForOwn) != text {
				t.Fatalf("%s: trip %v; to its own host went %s", text, trip, leftForOwn)
			}
			// Up to three letters of the public prefix may have gone ahead.
			if text != placeholder[4:] && set.placeholders.partialMatchStart(appendUnescaped(nil, left, new([]int)),
				func(*pattern, int) bool { return true }) < len(appendUnescaped(nil, left, new([]int))) {
				t.Fatalf("%s: %s was let out", text, left)
			}
		}
	}
}

func BenchmarkScrub(b *testing.B) {
	set, _ := load(credential(realToken))
	piece := make([]byte, 32<<10)
	rand.NewChaCha8([32]byte{}).Read(piece)
	b.SetBytes(int64(len(piece)))
	for s := set.Scrubber(own); b.Loop(); {
		s.Feed(piece, false)
	}
}
