package model

import (
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// MayHaveToolResults reports whether a request's method and path are those of a chat with a model, on whatever host.
func (Decoder) MayHaveToolResults(r *protocols.Request) bool {
	at := locate(r)
	return at.verb == verbInfer || at.unread
}

// ToolResults returns the results of tools that hold text. Images, sound, PDF files and what the provider has encrypted are skipped.
func (Decoder) ToolResults(r *protocols.Request) ([]protocols.ToolResult, error) {
	c, err := readResults(r)
	if err != nil {
		return nil, err
	}
	spans := make([]protocols.ToolResult, len(c.results))
	for i, result := range c.results {
		var text strings.Builder
		for _, p := range result.pieces {
			if err := p.write(&text); err != nil {
				return nil, fmt.Errorf("a file in a tool's result cannot be decoded: %w", err)
			}
		}
		spans[i] = protocols.ToolResult{Tool: result.tool, Text: text.String(), UserMessagesAfter: c.texts - result.texts}
	}
	return spans, nil
}

// Withhold returns the body with a notice in place of some results, in a form that the API takes there.
func (Decoder) Withhold(r *protocols.Request, spans []int, text string) ([]byte, error) {
	c, err := readResults(r)
	if err != nil {
		return nil, err
	}
	var blanks []blank
	for _, i := range spans {
		if i < 0 || i >= len(c.results) {
			return nil, fmt.Errorf("the request has no span %d", i)
		}
		blanks = append(blanks, c.results[i].blanks...)
	}
	slices.SortFunc(blanks, func(a, b blank) int { return a.at - b.at })
	quoted := protocols.Quote(text)
	body, done := make([]byte, 0, len(r.Body)), 0
	for _, b := range blanks {
		if n := b.node(); n.start >= done {
			body = append(body, r.Body[done:n.start]...)
			body = append(body, strings.Replace(b.with, notice, string(quoted), 1)...)
			done = n.end
		}
	}
	return append(body, r.Body[done:]...), nil
}

func readResults(r *protocols.Request) (*chat, error) {
	at := locate(r)
	switch {
	case at.unread, at.verb == verbInfer && r.Upgrade() != "" && !at.socket:
		return nil, errUnread
	case at.verb != verbInfer, at.socket && !r.Message:
		return &chat{}, nil
	}
	c, err := read(r, at)
	if err != nil {
		return nil, err
	}
	return c, c.unreadable
}
