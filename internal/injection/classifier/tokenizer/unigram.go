package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// A unigram model cuts a word into the pieces whose scores have the highest sum.
type unigram struct {
	pieces       trie
	scores       []float64
	unknown      int32
	unknownScore float64
	byteIDs      map[byte]int32 // for what would be unknown; nil without byte_fallback
}

func newUnigram(spec modelSpec, special map[int32]bool) (model, error) {
	var vocab [][2]json.RawMessage
	if err := json.Unmarshal(spec.Vocab, &vocab); err != nil {
		return nil, err
	}
	if spec.UnknownID == nil || *spec.UnknownID < 0 || int(*spec.UnknownID) >= len(vocab) {
		return nil, errors.New("it has no unk_id")
	}
	u := &unigram{scores: make([]float64, len(vocab)), unknown: *spec.UnknownID}
	for id, entry := range vocab {
		var piece string
		err := errors.Join(json.Unmarshal(entry[0], &piece), json.Unmarshal(entry[1], &u.scores[id]))
		if err != nil {
			return nil, err
		}
		if !special[int32(id)] {
			u.pieces.add(piece, int32(id))
		}
	}
	u.unknownScore = slices.Min(u.scores) - 10 // SentencePiece's penalty
	if spec.ByteFallback {
		u.byteIDs = map[byte]int32{}
		for b := range 256 {
			name := fmt.Sprintf("<0x%02X>", b)
			size, id := u.pieces.longest(name)
			if size != len(name) {
				return nil, fmt.Errorf("it has byte_fallback, but no %s", name)
			}
			u.byteIDs[byte(b)] = id
		}
	}
	return u, nil
}

func (u *unigram) encode(to []Token, word alignedText) []Token {
	// best[i] is the last step of the best way to cut the first i bytes.
	type step struct {
		sum      float64
		from, id int32
	}
	best := make([]step, 1, 64)
	best = slices.Grow(best, len(word.text))
	for range len(word.text) {
		best = append(best, step{sum: math.Inf(-1)})
	}
	for start, r := range word.text {
		offer := func(size int, id int32, score float64) {
			if sum := best[start].sum + score; sum > best[start+size].sum {
				best[start+size] = step{sum, int32(start), id}
			}
		}
		known := false
		for size, id := range u.pieces.prefixes(word.text[start:]) {
			offer(size, id, u.scores[id])
			known = known || size == utf8.RuneLen(r)
		}
		if !known {
			offer(utf8.RuneLen(r), u.unknown, u.unknownScore)
		}
	}
	first := len(to)
	for end := int32(len(word.text)); end > 0; end = best[end].from {
		s := best[end]
		switch {
		case s.id == u.unknown && u.byteIDs != nil:
			for i := end - 1; i >= s.from; i-- {
				to = append(to, Token{u.byteIDs[word.text[i]], word.origin[i]})
			}
		case s.id == u.unknown && s.from > 0 && best[s.from].id == u.unknown: // a run of them is one token
		default:
			to = append(to, Token{s.id, word.origin[s.from]})
		}
	}
	slices.Reverse(to[first:])
	return to
}
