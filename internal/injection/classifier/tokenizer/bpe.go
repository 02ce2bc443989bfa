package tokenizer

import (
	"container/heap"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// A bpe model starts from a word's characters, and joins neighbours in the order of its list of merges.
type bpe struct {
	vocab      map[string]int32
	merges     map[[2]int32]merge
	unknown    int32 // negative if there is none
	wholeWords bool
}

type merge struct{ rank, id int32 }

func newBPE(spec modelSpec, special map[int32]bool) (model, error) {
	b := &bpe{merges: map[[2]int32]merge{}, unknown: -1, wholeWords: spec.IgnoreMerges}
	if err := json.Unmarshal(spec.Vocab, &b.vocab); err != nil {
		return nil, err
	}
	var pairs [][2]string
	if json.Unmarshal(spec.Merges, &pairs) != nil {
		var lines []string // the older form
		if err := json.Unmarshal(spec.Merges, &lines); err != nil {
			return nil, err
		}
		pairs = make([][2]string, len(lines))
		for i, line := range lines {
			pairs[i][0], pairs[i][1], _ = strings.Cut(line, " ")
		}
	}
	for rank, pair := range pairs {
		left, ok1 := b.vocab[pair[0]]
		right, ok2 := b.vocab[pair[1]]
		id, ok3 := b.vocab[pair[0]+pair[1]]
		if !ok1 || !ok2 || !ok3 {
			return nil, fmt.Errorf("it lacks a token of the merge %q", pair)
		}
		if !special[id] {
			b.merges[[2]int32{left, right}] = merge{int32(rank), id}
		}
	}
	if id, ok := b.vocab[spec.Unknown]; ok {
		b.unknown = id
	}
	maps.DeleteFunc(b.vocab, func(_ string, id int32) bool { return special[id] })
	return b, nil
}

// A symbol is a link in a word's list of tokens. Its id is negative once it has joined the one before.
type symbol struct {
	Token
	previous, next int
}

func (b *bpe) encode(to []Token, word alignedText) []Token {
	if id, ok := b.vocab[word.text]; ok && b.wholeWords {
		return append(to, Token{id, word.origin[0]})
	}
	symbols := make([]symbol, 0, len(word.text))
	for i, r := range word.text {
		id, ok := b.vocab[string(r)]
		if !ok {
			id = b.unknown
		}
		if id >= 0 {
			symbols = append(symbols, symbol{Token{id, word.origin[i]}, len(symbols) - 1, len(symbols) + 1})
		}
	}
	mergeAt := func(i int) (merge, bool) {
		if i < 0 || symbols[i].next == len(symbols) {
			return merge{}, false
		}
		m, ok := b.merges[[2]int32{symbols[i].ID, symbols[symbols[i].next].ID}]
		return m, ok
	}
	var queue candidates
	consider := func(i int) {
		if m, ok := mergeAt(i); ok {
			heap.Push(&queue, candidate{m, i})
		}
	}
	for i := range symbols {
		consider(i)
	}
	for len(queue) > 0 {
		c := heap.Pop(&queue).(candidate)
		if m, ok := mergeAt(c.at); !ok || m != c.merge {
			continue // an earlier merge took one of the two
		}
		left := &symbols[c.at]
		right := &symbols[left.next]
		left.ID = c.id
		left.next = right.next
		right.ID = -1
		if left.next < len(symbols) {
			symbols[left.next].previous = c.at
		}
		consider(left.previous)
		consider(c.at)
	}
	for i := 0; i < len(symbols); i = symbols[i].next {
		to = append(to, symbols[i].Token)
	}
	return to
}

type candidate struct {
	merge
	at int
}

// candidates is a heap of merges: the lowest rank first, and then the leftmost.
type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c candidates) Less(i, j int) bool {
	return c[i].rank < c[j].rank || c[i].rank == c[j].rank && c[i].at < c[j].at
}
func (c *candidates) Push(x any) { *c = append(*c, x.(candidate)) }
func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
