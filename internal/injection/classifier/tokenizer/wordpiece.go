package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// A wordPiece model takes the longest piece again and again, and gives up on the whole word if none fits.
type wordPiece struct {
	first, later trie
	unknown      int32
	longestWord  int
}

func newWordPiece(spec modelSpec, special map[int32]bool) (model, error) {
	var vocab map[string]int32
	if err := json.Unmarshal(spec.Vocab, &vocab); err != nil {
		return nil, err
	}
	unknown, ok := vocab[spec.Unknown]
	if !ok {
		return nil, errors.New("it lacks its unk_token")
	}
	w := &wordPiece{unknown: unknown, longestWord: cmp.Or(spec.LongestWord, 100)}
	for piece, id := range vocab {
		if special[id] {
			continue
		}
		w.first.add(piece, id)
		if rest, ok := strings.CutPrefix(piece, spec.Prefix); ok {
			w.later.add(rest, id)
		}
	}
	return w, nil
}

func (w *wordPiece) encode(to []Token, word alignedText) []Token {
	if utf8.RuneCountInString(word.text) > w.longestWord {
		return append(to, Token{w.unknown, word.origin[0]})
	}
	first := len(to)
	for at, pieces := 0, &w.first; at < len(word.text); pieces = &w.later {
		size, id := pieces.longest(word.text[at:])
		if size == 0 {
			return append(to[:first], Token{w.unknown, word.origin[0]})
		}
		to = append(to, Token{id, word.origin[at]})
		at += size
	}
	return to
}
