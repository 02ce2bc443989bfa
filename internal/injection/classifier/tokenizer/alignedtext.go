package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// An alignedText is valid UTF-8 that knows, for each of its bytes, where in the original text it came from.
type alignedText struct {
	text   string
	origin []int32
}

func newAlignedText(text string) alignedText {
	b := newBuilder(len(text))
	for i, r := range text {
		b.writeRune(r, int32(i))
	}
	return b.build()
}

func (p alignedText) slice(start, end int) alignedText {
	return alignedText{p.text[start:end], p.origin[start:end]}
}

// mapRunes rewrites the text a character at a time.
func (p alignedText) mapRunes(write func(b *builder, r rune, origin int32)) alignedText {
	b := newBuilder(len(p.text))
	for i, r := range p.text {
		write(b, r, p.origin[i])
	}
	return b.build()
}

// prepend puts text before an alignedText that is not empty.
func (p alignedText) prepend(text string) alignedText {
	if p.text == "" {
		return p
	}
	b := newBuilder(len(text) + len(p.text))
	b.write(text, p.origin[0])
	b.copy(p)
	return b.build()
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

func (b *builder) copy(p alignedText) {
	b.text.WriteString(p.text)
	b.origin = append(b.origin, p.origin...)
}

func (b *builder) build() alignedText { return alignedText{b.text.String(), b.origin} }
