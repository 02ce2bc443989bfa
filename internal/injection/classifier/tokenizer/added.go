package tokenizer

type addedToken struct {
	ID                                  int32
	Content                             string
	Special, Normalized, LStrip, RStrip bool
	SingleWord                          bool `json:"single_word"`
}

// addedTokens are found in the text before it is split into words.
type addedTokens struct{ trie }

// cut passes on the leftmost, longest tokens and the text between them, in order.
func (a *addedTokens) cut(p alignedText, token func(Token), between func(alignedText)) {
	start := 0
	for i := 0; a.edges != nil && i < len(p.text); {
		size, id := a.longest(p.text[i:])
		if size == 0 {
			i++
			continue
		}
		if start < i {
			between(p.slice(start, i))
		}
		token(Token{id, p.origin[i]})
		i += size
		start = i
	}
	if start < len(p.text) {
		between(p.slice(start, len(p.text)))
	}
}
