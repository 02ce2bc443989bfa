package swap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"
)

const (
	MinSecretLength = 4
	maxStride       = 32
)

// A finder searches for many patterns at once. A pattern of n bytes holds a whole gram at one of any n-3
// positions in a row, so the finder looks at only one position in that many.
type finder struct {
	patterns []pattern
	resizing []*pattern // those whose placeholder has another length
	// folded are the patterns that are too long to be guessed, in lower case.
	folded  func() *finder
	longest int
	stride  int
	filter  gramFilter
	grams   map[uint32][]gramPosition
	// inToken is true for each byte that a pattern may hold.
	inToken [256]bool
	// inWrapped is 1 for those, and for the bytes that escapes and line breaks add.
	inWrapped [256]uint8
	// extra is searched too. It has the few patterns of one request, which are not worth a new index of all.
	extra *finder
}

// A gramPosition is a gram's place in a pattern.
type gramPosition struct {
	pattern *pattern
	offset  int
}

func newFinder(patterns []pattern) *finder {
	f := &finder{patterns: patterns, stride: maxStride, grams: map[uint32][]gramPosition{}}
	f.folded = sync.OnceValue(func() *finder {
		var folded []pattern
		for _, n := range patterns {
			if len(n.text) >= unguessable {
				folded = append(folded, pattern{text: appendLower(nil, string(n.text))})
			}
		}
		return newFinder(folded)
	})
	if len(patterns) == 0 {
		return f
	}
	for _, c := range []byte(Alphanumeric + "+/=_-.%") {
		f.inToken[c] = true
	}
	for _, n := range patterns {
		f.stride, f.longest = min(f.stride, len(n.text)-MinSecretLength+1), max(f.longest, len(n.text))
		for _, c := range n.text {
			f.inToken[c] = true
		}
	}
	for c := range f.inWrapped {
		if f.inToken[c] || startsEscape[c] {
			f.inWrapped[c] = 1
		}
	}
	f.filter = newGramFilter(len(patterns) * f.stride)
	last := map[string]*pattern{}
	for i := range patterns {
		if len(patterns[i].placeholder.text) != len(patterns[i].text) {
			f.resizing = append(f.resizing, &patterns[i])
		}
		earlier := last[string(patterns[i].text)]
		last[string(patterns[i].text)] = &patterns[i]
		if earlier != nil {
			earlier.duplicate = &patterns[i]
			continue
		}
		for offset := range f.stride {
			g := gram(patterns[i].text[offset:])
			f.grams[g] = append(f.grams[g], gramPosition{&patterns[i], offset})
			f.filter.add(g)
		}
	}
	return f
}

func gram(b []byte) uint32 { return binary.LittleEndian.Uint32(b) }

// A gramFilter has a bit for the hash of each gram. It is no larger than it has to be, so that it stays in the nearest cache.
type gramFilter []uint64

func newGramFilter(grams int) gramFilter {
	return make(gramFilter, min(1<<bits.Len(uint(grams*2)), 1<<13))
}

func (f gramFilter) bit(g uint32) (word int, mask uint64) {
	h := g * 0x9e3779b1
	return int(h>>19) & (len(f) - 1), 1 << (h >> 13 & 63)
}

func (f gramFilter) add(g uint32) {
	word, mask := f.bit(g)
	f[word] |= mask
}

// next returns the first of every stride places from p on whose gram may be a pattern's, or one past them all.
func (f gramFilter) next(b []byte, p, stride int) int {
	for ; p+MinSecretLength <= len(b); p += stride {
		if word, mask := f.bit(gram(b[p : p+MinSecretLength])); f[word]&mask != 0 {
			break
		}
	}
	return p
}

func (f *finder) empty() bool { return len(f.patterns) == 0 }

// with returns a finder of some patterns more, which must be as long as their placeholders and hold only a token's bytes.
func (f *finder) with(patterns []pattern) *finder {
	more := newFinder(patterns)
	if f.empty() {
		return more
	}
	both := *f
	both.extra, both.longest = more, max(f.longest, more.longest)
	return &both
}

// find returns the longest of the leftmost patterns in b[from:] and its place in b, or nil.
func (f *finder) find(b []byte, from int) (found *pattern, at int) {
	found, at = f.findOwn(b, from)
	if f.extra == nil {
		return found, at
	}
	if found != nil {
		b = b[:min(len(b), at+f.extra.longest)]
	}
	other, otherAt := f.extra.find(b, from)
	if other != nil && (found == nil || otherAt < at) {
		return other, otherAt
	}
	return found, at
}

func (f *finder) findOwn(b []byte, from int) (found *pattern, at int) {
	if f.empty() {
		return nil, 0
	}
	for p := f.filter.next(b, from+f.stride-1, f.stride); p+MinSecretLength <= len(b); p = f.filter.next(b, p+f.stride, f.stride) {
		for _, s := range f.grams[gram(b[p:])] {
			start := p - s.offset
			better := found == nil || start < at || start == at && len(s.pattern.text) > len(found.text)
			if better && bytes.HasPrefix(b[start:], s.pattern.text) {
				found, at = s.pattern, start
			}
		}
		if found != nil {
			return found, at
		}
	}
	return nil, 0
}

// wrappedRun returns the next run of bytes in b[from:] that could hold a pattern with escapes or line breaks in it.
// It is empty if there is none. As find does, it looks at only one gram in a stride.
func (f *finder) wrappedRun(b []byte, from int) (start, end int) {
	in := &f.inWrapped
	for p := from + f.stride - 1; p+MinSecretLength <= len(b); p += f.stride {
		if g := b[p : p+MinSecretLength]; in[g[0]]&in[g[1]]&in[g[2]]&in[g[3]] == 0 {
			continue
		}
		for start = p; start > from && in[b[start-1]] != 0; {
			start--
		}
		for end = p + MinSecretLength; end < len(b) && in[b[end]] != 0; {
			end++
		}
		if end-start >= f.stride+MinSecretLength {
			return start, end
		}
		p = end - 1
	}
	return 0, 0
}

// findFolded reports whether a short text holds a pattern in any letter case.
func (f *finder) findFolded(text string) bool {
	if len(text) < unguessable {
		return false
	}
	found, _ := f.folded().find(appendLower(make([]byte, 0, 64), text), 0)
	return found != nil || f.extra != nil && f.extra.findFolded(text)
}

// appendLower lowers the letters of ASCII, and so keeps each byte in its place.
func appendLower(out []byte, s string) []byte {
	for _, c := range []byte(s) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		out = append(out, c)
	}
	return out
}

// partialMatchStart returns where b ends in the start of a pattern that pick accepts, or len(b).
// It sees no start shorter than a gram.
func (f *finder) partialMatchStart(b []byte, pick func(n *pattern, matched int) bool) int {
	end := len(b)
	if f.extra != nil {
		end = f.extra.partialMatchStart(b, pick)
	}
	for i := len(b) - f.tail(b, f.longest); i+MinSecretLength <= len(b) && i < end; i++ {
		for _, s := range f.grams[gram(b[i:])] {
			if s.offset == 0 && bytes.HasPrefix(s.pattern.text, b[i:]) && pick(s.pattern, len(b)-i) {
				return i
			}
		}
	}
	return end
}

// tail returns how many bytes at the end of b could be part of a token, up to limit.
func (f *finder) tail(b []byte, limit int) int {
	n := 0
	for n < min(limit, len(b)) && f.inToken[b[len(b)-1-n]] {
		n++
	}
	return n
}
