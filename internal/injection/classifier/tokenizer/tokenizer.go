// Package tokenizer turns text into a model's tokens, as a Hugging Face tokenizer.json describes.
// It assumes nothing of the text: the name of a special token in it is text like any other.
package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
)

// maxText is the length in bytes of the longest text that Encode takes.
const maxText = 64 << 20

// A Token is a model's id for a part of the text, and the byte at which that part starts.
type Token struct {
	ID, Start int32
}

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// Before and After are the special tokens that the model expects around a sequence.
	Before, After []int32

	normalize       normalizer
	split           splitter
	raw, normalized addedTokens
	model           func() (model, error)
}

// A model appends the tokens of a word.
type model interface {
	encode(to []Token, word alignedText) []Token
}

type modelSpec struct {
	Type         string
	Vocab        json.RawMessage
	Merges       json.RawMessage
	UnknownID    *int32 `json:"unk_id"`
	Unknown      string `json:"unk_token"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	LongestWord  int    `json:"max_input_chars_per_word"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
}

// kind is the model's type, which older files leave to be told from its fields.
func (m modelSpec) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return "BPE"
	case m.UnknownID != nil:
		return "Unigram"
	case m.LongestWord > 0:
		return "WordPiece"
	}
	return ""
}

// Parse reads a tokenizer.json. Its vocabulary is indexed at the first Encode. Its truncation and padding are
// not applied.
func Parse(data []byte) (*Tokenizer, error) {
	var file struct {
		Added         []addedToken `json:"added_tokens"`
		Normalizer    *normalizerSpec
		PreTokenizer  *splitterSpec      `json:"pre_tokenizer"`
		PostProcessor *postProcessorSpec `json:"post_processor"`
		Model         modelSpec
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	t := new(Tokenizer)
	var err error
	t.normalize, err = file.Normalizer.build()
	if err != nil {
		return nil, err
	}
	t.split, err = file.PreTokenizer.build()
	if err != nil {
		return nil, err
	}
	t.Before, t.After, err = file.PostProcessor.build()
	if err != nil {
		return nil, err
	}
	special := map[int32]bool{}
	for _, a := range file.Added {
		switch {
		case a.Special:
			special[a.ID] = true
		case a.SingleWord || a.LStrip || a.RStrip:
			return nil, unsupported("added token with single_word, lstrip or rstrip", a.Content)
		case a.Normalized:
			t.normalized.add(t.normalize(newAlignedText(a.Content)).text, a.ID)
		default:
			t.raw.add(a.Content, a.ID)
		}
	}
	var index func(modelSpec, map[int32]bool) (model, error)
	m := file.Model
	kind := file.Model.kind()
	switch {
	case kind == "Unigram":
		index = newUnigram
	case kind == "WordPiece":
		index = newWordPiece
	case kind != "BPE":
		return nil, unsupported("model", m.Type)
	case !file.PreTokenizer.byteLevel() || m.Prefix != "" || m.Suffix != "":
		return nil, errors.New("BPE is supported only at the level of bytes, and with no prefix or suffix")
	default:
		index = newBPE
	}
	t.model = sync.OnceValues(func() (model, error) { return index(file.Model, special) })
	return t, nil
}

func unsupported(what, name string) error {
	return fmt.Errorf("the %s %q is not supported", what, name)
}

// Encode returns all the tokens of a text, without Before and After.
func (t *Tokenizer) Encode(text string) ([]Token, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("the text has %d bytes, and the limit is %d MiB", len(text), maxText>>20)
	}
	m, err := t.model()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer's vocabulary cannot be read: %w", err)
	}
	tokens := make([]Token, 0, len(text)/4)
	added := func(token Token) { tokens = append(tokens, token) }
	word := func(p alignedText) { tokens = m.encode(tokens, p) }
	t.raw.cut(newAlignedText(text), added, func(p alignedText) {
		t.normalized.cut(t.normalize(p), added, func(p alignedText) { t.split(p, word) })
	})
	return tokens, nil
}
