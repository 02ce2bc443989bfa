package tokenizer

import (
	"regexp"
	"strings"
	"unicode"

	"verbot/protocols"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(alignedText) alignedText

type normalizerSpec struct {
	Type         string
	Normalizers  []*normalizerSpec
	Charsmap     []byte `json:"precompiled_charsmap"`
	Left         bool   `json:"strip_left"`
	Right        bool   `json:"strip_right"`
	Pattern      struct{ String, Regex string }
	Content      string
	Prepend      string
	Clean        bool  `json:"clean_text"`
	Chinese      bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool
}

var forms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (s *normalizerSpec) build() (normalizer, error) {
	if s == nil {
		return chain(), nil
	}
	switch s.Type {
	case "Sequence":
		steps := make([]normalizer, len(s.Normalizers))
		for i, step := range s.Normalizers {
			var err error
			steps[i], err = step.build()
			if err != nil {
				return nil, err
			}
		}
		return chain(steps...), nil
	case "Precompiled":
		return precompiled(s.Charsmap)
	case "NFC", "NFD", "NFKC", "NFKD":
		return toForm(forms[s.Type]), nil
	case "Lowercase":
		return lowercase, nil
	case "StripAccents":
		return removeClass(unicode.M), nil
	case "Strip":
		return s.strip, nil
	case "Prepend":
		return func(p alignedText) alignedText { return p.prepend(s.Prepend) }, nil
	case "Replace":
		return s.replacer()
	case "BertNormalizer":
		steps := []normalizer{s.cleanForBert}
		if s.StripAccents == nil && s.Lowercase || s.StripAccents != nil && *s.StripAccents {
			steps = append(steps, toForm(norm.NFD), removeClass(unicode.Mn))
		}
		if s.Lowercase {
			steps = append(steps, lowercase)
		}
		return chain(steps...), nil
	}
	return nil, unsupported("normalizer", s.Type)
}

func chain(steps ...normalizer) normalizer {
	return func(p alignedText) alignedText {
		for _, step := range steps {
			p = step(p)
		}
		return p
	}
}

func toForm(form norm.Form) normalizer {
	return func(p alignedText) alignedText {
		if form.IsNormalString(p.text) {
			return p
		}
		b := newBuilder(len(p.text))
		var segments norm.Iter
		for segments.InitString(form, p.text); !segments.Done(); {
			origin := p.origin[min(segments.Pos(), len(p.text)-1)]
			b.write(string(segments.Next()), origin)
		}
		return b.build()
	}
}

func lowercase(p alignedText) alignedText {
	return p.mapRunes(func(b *builder, r rune, origin int32) {
		b.writeRune(unicode.ToLower(r), origin)
		if r == 'İ' { // the one letter whose lower case is two characters, whatever is around it
			b.writeRune('\u0307', origin)
		}
	})
}

func removeClass(class *unicode.RangeTable) normalizer {
	return func(p alignedText) alignedText {
		return p.mapRunes(func(b *builder, r rune, origin int32) {
			if !unicode.Is(class, r) {
				b.writeRune(r, origin)
			}
		})
	}
}

func (s *normalizerSpec) strip(p alignedText) alignedText {
	if s.Left {
		p = p.slice(len(p.text)-len(strings.TrimLeftFunc(p.text, unicode.IsSpace)), len(p.text))
	}
	if s.Right {
		p = p.slice(0, len(strings.TrimRightFunc(p.text, unicode.IsSpace)))
	}
	return p
}

// unsupportedSyntax finds what Oniguruma, for which the patterns are written, reads differently from Go.
var unsupportedSyntax = protocols.LazyRegexp(`\\[SwWdDbBhH]|\[[^]]*\\s|(^|[^[\\])[$^]`)

func (s *normalizerSpec) replacer() (normalizer, error) {
	pattern := regexp.QuoteMeta(s.Pattern.String)
	if pattern == "" {
		pattern = strings.NewReplacer(`\\`, `\\`, `\s`, `[\t-\r\x{85}\pZ]`).Replace(s.Pattern.Regex)
	}
	re, err := regexp.Compile(pattern)
	if err != nil || re.MatchString("") || unsupportedSyntax().MatchString(s.Pattern.Regex) {
		return nil, unsupported("pattern", s.Pattern.Regex)
	}
	return func(p alignedText) alignedText {
		b := newBuilder(len(p.text))
		done := 0
		for _, match := range re.FindAllStringIndex(p.text, -1) {
			b.copy(p.slice(done, match[0]))
			b.write(s.Content, p.origin[match[0]])
			done = match[1]
		}
		b.copy(p.slice(done, len(p.text)))
		return b.build()
	}, nil
}

// ideographs are what BertNormalizer counts as Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func (s *normalizerSpec) cleanForBert(p alignedText) alignedText {
	return p.mapRunes(func(b *builder, r rune, origin int32) {
		control := r != '\t' && r != '\n' && r != '\r' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)
		switch {
		case s.Clean && (control || r == unicode.ReplacementChar):
		case s.Clean && unicode.IsSpace(r):
			b.writeRune(' ', origin)
		case s.Chinese && unicode.Is(ideographs, r):
			b.write(" "+string(r)+" ", origin)
		default:
			b.writeRune(r, origin)
		}
	})
}
