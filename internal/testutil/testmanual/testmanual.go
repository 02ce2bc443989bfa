// Package testmanual reads the README and docs/, so that tests can hold them to the product.
// It knows as much of Markdown as those pages use.
package testmanual

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// A Page is a file of the manual.
type Page struct {
	// Name is its path from the repository's root.
	Name string
	// Prose has the lines outside fences, and Blocks what is inside.
	Prose, Blocks []Part
}

// A Part is some of a page's text.
type Part struct {
	// At is FILE:LINE.
	At string
	// Language is what a block's fence names.
	Language, Text string
}

// Pages returns every page below a root.
func Pages(t testing.TB, root string) (pages []Page) {
	t.Helper()
	names, err := fs.Glob(os.DirFS(root), "docs/*.md")
	if err != nil || names == nil {
		t.Fatalf("there is no manual in %s: %v", root, err)
	}
	for _, name := range append(names, "README.md") {
		page, err := Read(root, name)
		if err != nil {
			t.Fatal(err)
		}
		pages = append(pages, page)
	}
	return pages
}

// Read returns one page.
func Read(root, name string) (Page, error) {
	page := Page{Name: name}
	data, err := fs.ReadFile(os.DirFS(root), name)
	var open *Part
	for i, line := range strings.Split(string(data), "\n") {
		at := fmt.Sprintf("%s:%d", name, i+1)
		switch language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case isFence && open == nil:
			open = &Part{At: at, Language: language}
		case isFence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += line + "\n"
		default:
			page.Prose = append(page.Prose, Part{At: at, Text: line})
		}
	}
	if open != nil {
		return page, fmt.Errorf("%s: this block has no end", open.At)
	}
	return page, err
}

var (
	span      = regexp.MustCompile("`([^`]+)`")
	statement = regexp.MustCompile(`(?m)^ *(allow|deny|ask|default|use|include|credential|route|share|publish|set) `)
)

// CodeSpans returns the code within the prose.
func (p Page) CodeSpans() (spans []Part) {
	for _, line := range p.Prose {
		for _, match := range span.FindAllStringSubmatch(line.Text, -1) {
			spans = append(spans, Part{At: line.At, Text: strings.ReplaceAll(match[1], `\|`, "|")})
		}
	}
	return spans
}

// Policies returns the blocks that name no language and have a statement. One that only looks so is marked as text.
func (p Page) Policies() (policies []Part) {
	for _, block := range p.Blocks {
		if block.Language == "" && statement.MatchString(block.Text) {
			policies = append(policies, block)
		}
	}
	return policies
}

// An Example is a command of a console block, and what it prints.
type Example struct{ At, Command, Output string }

// Examples returns those of all console blocks, in order.
func (p Page) Examples() (examples []Example) {
	for _, block := range p.Blocks {
		if block.Language != "console" {
			continue
		}
		for _, text := range strings.Split("\n"+block.Text, "\n$ ")[1:] {
			command, output, _ := strings.Cut(text, "\n")
			examples = append(examples, Example{block.At, command, strings.TrimSpace(output)})
		}
	}
	return examples
}
