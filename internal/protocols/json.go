package protocols

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const maxNesting = 1000

// JSON is a value that every server reads alike. It is read in place, so its size costs no memory.
// A nil JSON is a value that is absent.
type JSON []byte

// ParseJSON checks a document. It refuses a name that stands twice in an object, since servers differ
// in which of the two they take.
func ParseJSON(text []byte) (JSON, error) {
	d := JSON(text).decoder()
	for first := true; first || d.StackDepth() > 0; first = false {
		switch _, err := d.ReadToken(); {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return nil, errors.New("a name stands twice in one JSON object")
		case err != nil:
			return nil, errors.New("it is not valid JSON")
		case d.StackDepth() > maxNesting:
			return nil, fmt.Errorf("it is nested deeper than the limit of %d levels", maxNesting)
		}
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows its first JSON value")
	}
	return bytes.TrimSpace(text), nil
}

// decoder reads from a bytes.Buffer, which it does without a copy.
func (j JSON) decoder() *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(j), jsontext.AllowInvalidUTF8(true))
}

// next returns the part of j that is the decoder's next value, or nil at the end of an object or array.
func (j JSON) next(d *jsontext.Decoder) JSON {
	if kind := d.PeekKind(); kind == '}' || kind == ']' {
		return nil
	}
	value, _ := d.ReadValue() // ParseJSON has seen to it that there is one
	end := int(d.InputOffset())
	return j[end-len(value) : end : end]
}

// open returns a decoder that stands inside j, if j starts with the delimiter.
func (j JSON) open(delimiter byte) *jsontext.Decoder {
	if len(j) == 0 || j[0] != delimiter {
		return nil
	}
	d := j.decoder()
	_, _ = d.ReadToken() // the delimiter
	return d
}

// Fields yields the members of an object, and nothing for any other value.
func (j JSON) Fields() iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		for d := j.open('{'); d != nil; {
			if name := j.next(d); len(name) == 0 || !yield(name.Text(), j.next(d)) {
				return
			}
		}
	}
}

// Items yields the elements of an array, and nothing for any other value.
func (j JSON) Items() iter.Seq[JSON] {
	return func(yield func(JSON) bool) {
		for d := j.open('['); d != nil; {
			if item := j.next(d); len(item) == 0 || !yield(item) {
				return
			}
		}
	}
}

// Get follows names through objects, in their exact letter case.
func (j JSON) Get(path ...string) JSON {
	if len(path) == 0 {
		return j
	}
	for name, value := range j.Fields() {
		if name == path[0] {
			return value.Get(path[1:]...)
		}
	}
	return nil
}

// Named returns the values of an object's members of a name in any letter case, since some servers ignore it.
// It leaves out those that are null.
func (j JSON) Named(name string) (values []JSON) {
	for given, value := range j.Fields() {
		if strings.EqualFold(given, name) && !value.Absent() {
			values = append(values, value)
		}
	}
	return values
}

// Text returns the value of a string, and "" for any other value.
func (j JSON) Text() string {
	if len(j) == 0 || j[0] != '"' {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, j) // it mends invalid UTF-8 as servers do, and says so
	return string(text)
}

// Absent reports whether the value is missing or null.
func (j JSON) Absent() bool { return j == nil || string(j) == "null" }
