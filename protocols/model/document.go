package model

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"verbot/protocols"
)

const maxValues = 1_000_000

// A document is JSON with an index of its values. A chat has megabytes of text several levels down,
// which protocols.JSON would scan again for each level and each name.
type document struct {
	text  protocols.JSON
	nodes []node
	// ambiguity is set once a lookup has found a member that servers could read in different ways.
	ambiguity error
}

// A node is where a value stands in the text. The nodes of its members follow it, up to next.
type node struct {
	name             []byte
	start, end, next int
}

// A value is a node of a document. The zero value is one that is missing or null.
type value struct {
	doc   *document
	index int
}

var errTooManyValues = fmt.Errorf("it has more than the limit of %d JSON values", maxValues)

// parseDocument indexes an object. It takes what protocols.ParseJSON does.
func parseDocument(text []byte) (value, error) {
	doc := &document{text: text}
	d := protocols.JSON(text).Decoder()
	if d.PeekKind() != '{' {
		return value{}, errors.New("it is not a JSON object")
	}
	err := doc.index(d, nil)
	if !errors.Is(err, errTooManyValues) {
		err = protocols.CheckJSON(d, err)
	}
	if err != nil {
		return value{}, err
	}
	return value{doc: doc}, nil
}

// index adds the decoder's next value.
func (doc *document) index(d *jsontext.Decoder, name []byte) error {
	if len(doc.nodes) == maxValues {
		return errTooManyValues
	}
	at := len(doc.nodes)
	kind := d.PeekKind()
	if kind != '{' && kind != '[' {
		raw, err := d.ReadValue()
		end := int(d.InputOffset())
		doc.nodes = append(doc.nodes, node{name, end - len(raw), end, at + 1})
		return err
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if d.StackDepth() > protocols.MaxNesting {
		return protocols.ErrNesting
	}
	doc.nodes = append(doc.nodes, node{name: name, start: int(d.InputOffset()) - 1})
	for next := d.PeekKind(); next != '}' && next != ']'; next = d.PeekKind() {
		var member []byte
		if kind == '{' {
			raw, err := d.ReadValue()
			if err != nil {
				return err
			}
			end := int(d.InputOffset())
			member = doc.text[end-len(raw) : end].Unquoted()
		}
		if err := doc.index(d, member); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	doc.nodes[at].end, doc.nodes[at].next = int(d.InputOffset()), len(doc.nodes)
	return err
}

func (v value) present() bool { return v.doc != nil }

func (v value) node() node { return v.doc.nodes[v.index] }

func (v value) raw() protocols.JSON {
	if !v.present() {
		return protocols.JSON("null")
	}
	return v.doc.text[v.node().start:v.node().end]
}

// startsWith reports whether the value starts with a delimiter.
func (v value) startsWith(delimiter byte) bool {
	return v.present() && v.doc.text[v.node().start] == delimiter
}

// text returns the value of a string, and "" for any other value.
func (v value) text() string {
	if !v.present() {
		return ""
	}
	return v.raw().Text()
}

// members yields what an object or an array holds.
func (v value) members() iter.Seq[value] {
	return func(yield func(value) bool) {
		if !v.present() {
			return
		}
		for at, end := v.index+1, v.node().next; at < end; at = v.doc.nodes[at].next {
			if !yield(value{v.doc, at}) {
				return
			}
		}
	}
}

// list yields the elements of an array, or else the value itself, which Gemini takes for a list of one.
func (v value) list() iter.Seq[value] {
	return func(yield func(value) bool) {
		if v.startsWith('[') {
			v.members()(yield)
		} else if v.present() {
			yield(v)
		}
	}
}

// get returns an object's member. The name is given in snake_case, and also matches camelCase. Any other spelling, or a
// duplicate, marks the document as ambiguous: some servers read it as the same name.
func (v value) get(name string) (found value) {
	if !v.startsWith('{') {
		return found
	}
	seen := false
	for member := range v.members() {
		given := member.node().name
		if !equalLoosely(given, name) {
			continue
		}
		if seen || string(given) != name && string(given) != camelCase(name) {
			v.doc.ambiguity = fmt.Errorf("servers differ in which member they take for %q", name)
		}
		seen = true
		if !member.startsWith('n') {
			found = member
		}
	}
	return found
}

// equalLoosely compares names without regard to letter case, underscores and hyphens. The second is in lower case.
func equalLoosely(given []byte, name string) bool {
	for len(given) > 0 {
		c, size := utf8.DecodeRune(given)
		given = given[size:]
		if c == '_' || c == '-' {
			continue
		}
		name = strings.TrimPrefix(name, "_")
		if name == "" || unicode.ToLower(unicode.ToUpper(c)) != rune(name[0]) {
			return false
		}
		name = name[1:]
	}
	return name == ""
}

func camelCase(name string) string {
	first, rest, more := strings.Cut(name, "_")
	if !more {
		return name
	}
	return first + strings.ToUpper(rest[:1]) + camelCase(rest[1:])
}

// typeName returns an object's type, in lower case.
func (v value) typeName() string {
	kind := v.get("type")
	if kind.present() && !kind.startsWith('"') {
		v.doc.ambiguity = errors.New("a type is not a string")
	}
	return strings.ToLower(kind.text())
}
