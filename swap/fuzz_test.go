package swap

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// surroundings seeds a fuzzer with the text before and after a value, and with a number that picks its encoding and the cuts.
func surroundings(f *testing.F) (encode func(value string, pick uint64) string) {
	names := slices.Sorted(maps.Keys(encodings))
	for i := range uint64(len(names)) {
		f.Add("", "", i)
		f.Add("%2"+realToken[:9], "%", i)
		f.Add(strings.Repeat("A", 300), "=\r\n\\", i)
	}
	return func(value string, pick uint64) string { return encodings[names[pick%uint64(len(names))]](value) }
}

// FuzzScrubber holds that a secret does not get through, whatever is around it and however the stream is cut.
func FuzzScrubber(f *testing.F) {
	encode := surroundings(f)
	set, placeholder := load(credential(realToken))
	f.Fuzz(func(t *testing.T, before, after string, pick uint64) {
		text, s := before+encode(realToken, pick)+after, set.Scrubber(own)
		var got []byte
		for _, piece := range cut(rand.New(rand.NewPCG(pick, 1)), text) {
			got = append(got, s.Feed(piece, false)...)
		}
		got = append(got, s.Feed(nil, true)...)
		for _, n := range patternsOf(realToken, placeholder, "") {
			if bytes.Contains(got, n.text) {
				t.Errorf("%q has %s", got, n.text)
			}
		}
	})
}

// FuzzTripwire holds the same of a placeholder, and that what goes to its own host is not changed.
func FuzzTripwire(f *testing.F) {
	encode := surroundings(f)
	set, placeholder := load(credential(realToken))
	f.Fuzz(func(t *testing.T, before, after string, pick uint64) {
		text, wire, ownWire := before+encode(placeholder, pick)+after, set.Tripwire(other), set.Tripwire(own)
		var left, leftForOwn []byte
		var trip *Trip
		pieces := cut(rand.New(rand.NewPCG(pick, 1)), text)
		for i, piece := range pieces {
			out, _ := ownWire.Feed(piece, i == len(pieces)-1)
			leftForOwn = append(leftForOwn, out...)
			if trip == nil {
				out, trip = wire.Feed(piece, i == len(pieces)-1)
				left = append(left, out...)
			}
		}
		if trip == nil || bytes.Contains(left, []byte(placeholder[4:])) || string(leftForOwn) != text {
			t.Errorf("%q: trip %v after %q; to its own host went %q", text, trip, left, leftForOwn)
		}
	})
}
