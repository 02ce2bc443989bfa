package tokenizer

import "iter"

// A trie finds the tokens with which a text starts. Its zero value is empty.
type trie struct {
	edges map[uint64]trieNode // by the parent's number, followed by a byte
}

type trieNode struct {
	number uint32 // the root's is 0
	id     int32  // negative where no token ends
}

func (n trieNode) edge(b byte) uint64 { return uint64(n.number)<<8 | uint64(b) }

func (t *trie) add(token string, id int32) {
	if t.edges == nil {
		t.edges = map[uint64]trieNode{}
	}
	var at trieNode
	for i := range len(token) {
		edge := at.edge(token[i])
		next, ok := t.edges[edge]
		if !ok {
			next = trieNode{uint32(len(t.edges) + 1), -1}
		}
		if i == len(token)-1 {
			next.id = id
		}
		t.edges[edge], at = next, next
	}
}

// prefixes yields the size and id of each token with which text starts, shortest first.
func (t *trie) prefixes(text string) iter.Seq2[int, int32] {
	return func(yield func(int, int32) bool) {
		var at trieNode
		for i := range len(text) {
			var ok bool
			at, ok = t.edges[at.edge(text[i])]
			if !ok || at.id >= 0 && !yield(i+1, at.id) {
				return
			}
		}
	}
}

// longest returns the last of the prefixes, or a size of 0.
func (t *trie) longest(text string) (size int, id int32) {
	for s, i := range t.prefixes(text) {
		size, id = s, i
	}
	return size, id
}
