package model

import (
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// MayHaveToolResults reports whether a request's method and path are those of a chat with a model, on whatever host.
func (Decoder) MayHaveToolResults(r *protocols.Request) bool {
	match := matchRoute(r)
	return match.verb == verbInfer || match.isUnsupported
}

// ToolResults returns the results of tools that hold text. Images, sound, PDF files and what the provider has encrypted are skipped.
func (Decoder) ToolResults(r *protocols.Request) ([]protocols.ToolResult, error) {
	c, err := readResults(r)
	if err != nil {
		return nil, err
	}
	results := make([]protocols.ToolResult, len(c.results))
	for i, result := range c.results {
		var text strings.Builder
		for _, p := range result.texts {
			if err := p.write(&text); err != nil {
				return nil, fmt.Errorf("a file in a tool's result cannot be decoded: %w", err)
			}
		}
		results[i] = protocols.ToolResult{Tool: result.tool, Text: text.String(), UserMessagesAfter: c.userTexts - result.userTextsBefore}
	}
	return results, nil
}

// Withhold returns the body with a notice in place of some results, in a form that the API takes there.
func (Decoder) Withhold(r *protocols.Request, indexes []int, text string) ([]byte, error) {
	c, err := readResults(r)
	if err != nil {
		return nil, err
	}
	var replacements []replacement
	for _, i := range indexes {
		if i < 0 || i >= len(c.results) {
			return nil, fmt.Errorf("the request has no tool result %d", i)
		}
		replacements = append(replacements, c.results[i].replacements...)
	}
	slices.SortFunc(replacements, func(a, b replacement) int { return a.index - b.index })
	quoted := protocols.Quote(text)
	body := make([]byte, 0, len(r.Body))
	done := 0
	for _, b := range replacements {
		if n := b.node(); n.start >= done {
			body = append(body, r.Body[done:n.start]...)
			body = append(body, strings.Replace(b.template, noticeMarker, string(quoted), 1)...)
			done = n.end
		}
	}
	return append(body, r.Body[done:]...), nil
}

func readResults(r *protocols.Request) (*bodyScanner, error) {
	match := matchRoute(r)
	switch {
	case match.isUnsupported, match.verb == verbInfer && r.Upgrade() != "" && !match.isWebSocket:
		return nil, errUnsupportedAPI
	case match.verb != verbInfer, match.isWebSocket && !r.Message:
		return &bodyScanner{}, nil
	}
	c, err := scan(r, match)
	if err != nil {
		return nil, err
	}
	return c, c.resultErr
}
