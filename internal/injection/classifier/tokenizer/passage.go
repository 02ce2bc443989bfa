package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// A passage is valid UTF-8 that knows, for each of its bytes, where in the original text it came from.
type passage struct {
	text   string
	origin []int32
}

func newPassage(text string) passage {
	b := newBuilder(len(text))
	for i, r := range text {
		b.writeRune(r, int32(i))
	}
	return b.passage()
}

func (p passage) slice(start, end int) passage {
	return passage{p.text[start:end], p.origin[start:end]}
}

// mapRunes rewrites a passage a character at a time.
func (p passage) mapRunes(write func(b *builder, r rune, origin int32)) passage {
	b := newBuilder(len(p.text))
	for i, r := range p.text {
		write(b, r, p.origin[i])
	}
	return b.passage()
}

// prepend puts text before a passage that is not empty.
func (p passage) prepend(text string) passage {
	if p.text == "" {
		return p
	}
	b := newBuilder(len(text) + len(p.text))
	b.write(text, p.origin[0])
	b.copy(p)
	return b.passage()
}

type builder struct {
	text   strings.Builder
	origin []int32
}

func newBuilder(size int) *builder {
	b := &builder{origin: make([]int32, 0, size)}
	b.text.Grow(size)
	return b
}

func (b *builder) write(text string, origin int32) {
	b.text.WriteString(text)
	for range len(text) {
		b.origin = append(b.origin, origin)
	}
}

func (b *builder) writeRune(r rune, origin int32) {
	b.text.WriteRune(r)
	for range utf8.RuneLen(r) {
		b.origin = append(b.origin, origin)
	}
}

func (b *builder) copy(p passage) {
	b.text.WriteString(p.text)
	b.origin = append(b.origin, p.origin...)
}

func (b *builder) passage() passage { return passage{b.text.String(), b.origin} }
