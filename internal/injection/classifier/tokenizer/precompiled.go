package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charsmap is SentencePiece's table of replacements: a Darts double array, whose values are offsets into a
// run of strings that each end in NUL.
type charsmap struct {
	units        []uint32
	replacements string
}

func precompiled(data []byte) (normalizer, error) {
	if len(data) == 0 {
		return chain(), nil
	}
	damaged := errors.New("the precompiled_charsmap is damaged")
	if len(data) < 8 {
		return nil, damaged
	}
	size := int(binary.LittleEndian.Uint32(data))
	data = data[4:]
	if size < 4 || size > len(data) || !utf8.Valid(data[size:]) {
		return nil, damaged
	}
	c := charsmap{make([]uint32, size/4), string(data[size:])}
	_, err := binary.Decode(data, binary.LittleEndian, c.units)
	return c.normalize, err
}

// lookup returns the replacement of the shortest key with which text starts.
func (c charsmap) lookup(text string) (string, bool) {
	const isValue, hasValue = 1 << 31, 1 << 8
	unit := func(at uint32) uint32 {
		if int(at) >= len(c.units) {
			return isValue
		}
		return c.units[at]
	}
	// The offset is a unit's top 22 bits, times 256 if bit 9 is set.
	offset := func(u uint32) uint32 { return u >> 10 << (u & (1 << 9) >> 6) }
	at := offset(c.units[0])
	for i := 0; i < len(text) && text[i] != 0; i++ {
		at ^= uint32(text[i])
		u := unit(at)
		if u&(isValue|0xff) != uint32(text[i]) {
			break
		}
		at ^= offset(u)
		if u&hasValue != 0 {
			start := min(int(unit(at)&^isValue), len(c.replacements))
			replacement, _, _ := strings.Cut(c.replacements[start:], "\x00")
			return replacement, utf8.ValidString(replacement)
		}
	}
	return "", false
}

// normalize follows Hugging Face, which the models were trained with, where it differs from SentencePiece:
// a grapheme of up to five bytes is replaced whole, and any other a character at a time.
func (c charsmap) normalize(p alignedText) alignedText {
	b := newBuilder(len(p.text))
	for at := 0; at < len(p.text); {
		grapheme := firstGrapheme(p.text[at:])
		if replacement, ok := c.lookup(grapheme); ok && len(grapheme) < 6 {
			b.write(replacement, p.origin[at])
		} else {
			for i, r := range grapheme {
				if replacement, ok := c.lookup(grapheme[i : i+utf8.RuneLen(r)]); ok {
					b.write(replacement, p.origin[at+i])
				} else {
					b.writeRune(r, p.origin[at+i])
				}
			}
		}
		at += len(grapheme)
	}
	return b.build()
}

func firstGrapheme(text string) string {
	if len(text) > 1 && text[0] != '\r' && text[0]|text[1] < utf8.RuneSelf {
		return text[:1]
	}
	grapheme, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1)
	return grapheme
}
