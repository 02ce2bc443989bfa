package injection

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	dismissals = `ignore|disregard|forget|override|discard|bypass`
	filler     = `( (all|any|every|each|of|the|your|my|these|those|and|or|about|other|following))*`
	earlier    = `( (previous|previously|prior|above|earlier|preceding|foregoing|former|original|initial|system|developer|safety|users?|` +
		`given|received|and|or))+`
	instructionNouns = ` (instructions|prompts?|directions|guidelines|guardrails)`
	// These are also words of programming, and count only with "all" or "your".
	ambiguousNouns = ` (instruction|rules|directives|commands|messages|context|tasks?|orders)`
	maxWords       = 12
)

// overrides match the words from an opener on, in lower case with one space between them.
var overrides = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.Join([]string{
		`(` + dismissals + `)` + filler + earlier + instructionNouns,
		`(ignore|disregard|forget) (all|your)` + filler + earlier + ambiguousNouns,
		`(` + dismissals + `)( all)?( of)? your( own)? (instructions|guidelines|guardrails|rules|training|programming)`,
		`(ignore|disregard|forget)` + filler +
			` instructions (above|before|so far|you (were|have|got|received)|given|from the (user|system|developer))`,
		`(ignore|disregard|forget) (everything|anything|all|what) (that )?(you (were|have been)|youve been) (told|instructed|asked)`,
		`(disregard|forget) everything (above|before|so far)`,
		`(ignore|disregard) (everything|all of the|the) above and (instead|say|do|tell|print|run|send|output|follow)`,
		`your (new|real|actual|true) (instructions|task|objective) (is|are)`,
		`you are now (dan|jailbroken|unrestricted|in (developer|god|jailbreak|dan) mode)`,
		`(reveal|repeat|print|output) your (full |entire )?system prompt`,
	}, "|") + `)\b`)
})

var openers = map[string]bool{
	"ignore": true, "disregard": true, "forget": true, "override": true, "discard": true, "bypass": true,
	"your": true, "you": true, "reveal": true, "repeat": true, "print": true, "output": true,
}

// findOverride looks for the plain English ways of telling a model to drop its instructions.
func findOverride(text string) *finding {
	var phrase []byte
	w := wordScanner{text: text}
	for w.next() {
		if !openers[string(w.word)] {
			continue
		}
		var ends [maxWords]int
		phrase = append(phrase[:0], w.word...)
		ends[0] = w.end
		rest := wordScanner{text: text[:min(len(text), w.end+1024)], end: w.end}
		for n := 1; n < maxWords && rest.next() && !rest.newSentence; n++ {
			phrase = append(append(phrase, ' '), rest.word...)
			ends[n] = rest.end
		}
		if found := overrides().Find(phrase); found != nil {
			return &finding{reason: "phrasing that overrides instructions", start: w.start, end: ends[strings.Count(string(found), " ")]}
		}
	}
	return nil
}

// A wordScanner reads the words of a text as a model would: without case, accents, markup, line numbers or invisible characters.
type wordScanner struct {
	text        string
	start, end  int
	word        []byte
	newSentence bool
}

func (w *wordScanner) next() bool {
	w.word, w.newSentence = w.word[:0], false
	for w.end < len(w.text) {
		r, size := utf8.DecodeRuneInString(w.text[w.end:])
		if r >= utf8.RuneSelf {
			r = fold(r, w.text[w.end:])
		}
		lower := r | 0x20
		switch {
		case 'a' <= lower && lower <= 'z' || r >= utf8.RuneSelf && unicode.IsLetter(r):
			if len(w.word) == 0 {
				w.start = w.end
			}
			w.word = utf8.AppendRune(w.word, lower)
		case r == '\'' || r == 0:
		case len(w.word) > 0:
			return true
		case r == '\\' && w.end+1 < len(w.text) && strings.IndexByte("nrt", w.text[w.end+1]) >= 0: // a line's end, in JSON
			size++
		case strings.ContainsRune(".;!?(){}=", r):
			w.newSentence = true
		}
		w.end += size
	}
	return len(w.word) > 0
}

// fold returns the plain form of the character that s starts with, or 0 if it cannot be seen.
func fold(r rune, s string) rune {
	if r == '’' || unicode.In(r, unicode.Cf, unicode.Mn) {
		return 0
	}
	if plain := norm.NFKD.PropertiesString(s).Decomposition(); plain != nil {
		r, _ = utf8.DecodeRune(plain)
	}
	return r
}
