package agent

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A tomlEntry is a table's header or a key, with the comments above it, beside it and inside its value.
type tomlEntry struct {
	path      string
	lineStart int
	comments  []byte
}

// keepComments puts the comments of a TOML file into the text that is to replace it. Each stands above the key or table
// that it belonged to, or at the end if that has gone.
func keepComments(old, next []byte) []byte {
	oldEntries, trailing := tomlEntries(old)
	comments := map[string][]byte{}
	for _, e := range oldEntries {
		comments[e.path] = append(comments[e.path], e.comments...)
	}
	var out []byte
	var copied int
	nextEntries, _ := tomlEntries(next)
	for _, e := range nextEntries {
		out = append(append(out, next[copied:e.lineStart]...), comments[e.path]...)
		copied = e.lineStart
		delete(comments, e.path)
	}
	out = append(out, next[copied:]...)
	for _, e := range oldEntries {
		out = append(out, comments[e.path]...)
		delete(comments, e.path)
	}
	return append(out, trailing...)
}

// tomlEntries takes a valid document. It also returns the comments after the last entry.
func tomlEntries(document []byte) (entries []tomlEntry, comments []byte) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(document)
	var table string
	for parser.NextExpression() {
		node := parser.Expression()
		comments = append(append(comments, commentsIn(node)...), commentsIn(node.Next())...)
		if node.Kind == unstable.Comment {
			continue
		}
		entry := tomlEntry{comments: comments}
		for key := node.Key(); key.Next(); {
			entry.path += strconv.Quote(string(key.Node().Data))
			entry.lineStart = bytes.LastIndexByte(document[:key.Node().Raw.Offset], '\n') + 1
		}
		if node.Kind == unstable.KeyValue {
			entry.path = table + entry.path
		} else {
			table = entry.path
		}
		entries = append(entries, entry)
		comments = nil
	}
	return entries, comments
}

// commentsIn returns the comments of a node and all below it, one on each line.
func commentsIn(node *unstable.Node) (lines []byte) {
	if !node.Valid() {
		return nil
	}
	if node.Kind == unstable.Comment {
		lines = slices.Concat(bytes.TrimSpace(node.Data), []byte("\n"))
	}
	for children := node.Children(); children.Next(); {
		lines = append(lines, commentsIn(children.Node())...)
	}
	return lines
}
