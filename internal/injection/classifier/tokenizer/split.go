package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A splitter is a pre-tokenizer: it passes on the words of a text. Neither is ever empty.
type splitter func(p alignedText, word func(alignedText))

type splitterSpec struct {
	Type          string
	Pretokenizers []*splitterSpec
	Replacement   string
	Scheme        string `json:"prepend_scheme"`
	PrefixSpace   *bool  `json:"add_prefix_space"`
	UseRegex      *bool  `json:"use_regex"`
	Split         *bool
}

// defaultTrue reads an option whose default is true.
func defaultTrue(option *bool) bool { return option == nil || *option }

func noSplit(p alignedText, word func(alignedText)) { word(p) }

func (s *splitterSpec) build() (splitter, error) {
	if s == nil {
		return noSplit, nil
	}
	switch s.Type {
	case "Sequence":
		all := splitter(noSplit)
		for _, step := range s.Pretokenizers {
			next, err := step.build()
			if err != nil {
				return nil, err
			}
			earlier := all
			all = func(p alignedText, word func(alignedText)) { earlier(p, func(p alignedText) { next(p, word) }) }
		}
		return all, nil
	case "Metaspace":
		if utf8.RuneCountInString(s.Replacement) != 1 {
			return nil, unsupported("replacement for spaces", s.Replacement)
		}
		return s.metaspace, nil
	case "WhitespaceSplit":
		return splitAtSpaces(func(rune) bool { return false }), nil
	case "BertPreTokenizer":
		return splitAtSpaces(func(r rune) bool { return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) }), nil
	case "ByteLevel":
		return s.bytes, nil
	}
	return nil, unsupported("pre-tokenizer", s.Type)
}

func (s *splitterSpec) byteLevel() bool {
	return s != nil && (s.Type == "ByteLevel" || slices.ContainsFunc(s.Pretokenizers, (*splitterSpec).byteLevel))
}

func (s *splitterSpec) metaspace(p alignedText, word func(alignedText)) {
	mark, _ := utf8.DecodeRuneInString(s.Replacement)
	prefix := defaultTrue(s.PrefixSpace) && s.Scheme != "never" && (s.Scheme != "first" || p.origin[0] == 0)
	if prefix && p.text[0] != ' ' && !strings.HasPrefix(p.text, s.Replacement) {
		p = p.prepend(" ")
	}
	p = p.mapRunes(func(b *builder, r rune, origin int32) {
		if r == ' ' {
			r = mark
		}
		b.writeRune(r, origin)
	})
	start := 0
	for i, r := range p.text {
		if r == mark && i > 0 && defaultTrue(s.Split) {
			word(p.slice(start, i))
			start = i
		}
	}
	word(p.slice(start, len(p.text)))
}

// splitAtSpaces drops white space, and makes a word of each character that stands alone.
func splitAtSpaces(alone func(rune) bool) splitter {
	return func(p alignedText, word func(alignedText)) {
		start := 0
		upTo := func(end int) {
			if start < end {
				word(p.slice(start, end))
			}
			start = end
		}
		for i, r := range p.text {
			if unicode.IsSpace(r) {
				upTo(i)
				start += utf8.RuneLen(r)
			} else if alone(r) {
				upTo(i)
				upTo(i + utf8.RuneLen(r))
			}
		}
		upTo(len(p.text))
	}
}

// byteLetters are GPT-2's printable substitutes for the bytes.
var byteLetters = func() (letters [256]rune) {
	spare := rune(256)
	for b := range rune(256) {
		letters[b] = b
		if b == ' ' || !unicode.IsPrint(b) {
			letters[b] = spare
			spare++
		}
	}
	return letters
}()

func (s *splitterSpec) bytes(p alignedText, word func(alignedText)) {
	if defaultTrue(s.PrefixSpace) && p.text[0] != ' ' {
		p = p.prepend(" ")
	}
	for p.text != "" {
		size := len(p.text)
		if defaultTrue(s.UseRegex) {
			size = gpt2Word(p.text)
		}
		b := newBuilder(size + 1)
		for i := range size {
			b.writeRune(byteLetters[p.text[i]], p.origin[i])
		}
		word(b.build())
		p = p.slice(size, len(p.text))
	}
}

// gpt2Word returns the size of the first match of GPT-2's pattern, whose look-ahead package regexp lacks:
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func gpt2Word(text string) int {
	for _, ending := range []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if strings.HasPrefix(text, ending) {
			return len(ending)
		}
	}
	other := func(r rune) bool { return !unicode.IsSpace(r) && !unicode.IsLetter(r) && !unicode.IsNumber(r) }
	body := strings.TrimPrefix(text, " ")
	for _, class := range []func(rune) bool{unicode.IsLetter, unicode.IsNumber, other} {
		if rest := strings.TrimLeftFunc(body, class); len(rest) < len(body) {
			return len(text) - len(rest)
		}
	}
	size := len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	_, last := utf8.DecodeLastRuneInString(text[:size])
	if size < len(text) && last < size {
		return size - last
	}
	return size
}
