package tokenizer

import (
	"encoding/json"
	"errors"
	"slices"
)

// A postProcessorSpec is a post-processor, of which only the tokens around a single sequence matter.
type postProcessorSpec struct {
	Type       string
	Processors []*postProcessorSpec
	CLS, SEP   [2]json.RawMessage // a name and an id
	Single     []struct{ SpecialToken *struct{ ID string } }
	Tokens     map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

func (s *postProcessorSpec) build() (before, after []int32, err error) {
	if s == nil {
		return nil, nil, nil
	}
	switch s.Type {
	case "ByteLevel":
	case "Sequence":
		for _, step := range s.Processors {
			b, a, err := step.build()
			if err != nil {
				return nil, nil, err
			}
			before = slices.Concat(b, before)
			after = slices.Concat(after, a)
		}
	case "BertProcessing", "RobertaProcessing":
		before = []int32{0}
		after = []int32{0}
		err = errors.Join(json.Unmarshal(s.CLS[1], &before[0]), json.Unmarshal(s.SEP[1], &after[0]))
	case "TemplateProcessing":
		side := &before
		for _, part := range s.Single {
			if part.SpecialToken == nil {
				side = &after
			} else if token, ok := s.Tokens[part.SpecialToken.ID]; ok {
				*side = append(*side, token.IDs...)
			} else {
				return nil, nil, errors.New("the post-processor's template names a token that it does not define")
			}
		}
	default:
		err = unsupported("post-processor", s.Type)
	}
	return before, after, err
}
