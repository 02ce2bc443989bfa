package protocols

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxNesting is how many levels a body or a statement may have.
const MaxNesting = 1000

// ErrNesting says that one has more.
var ErrNesting = fmt.Errorf("it is nested deeper than the limit of %d levels", MaxNesting)

// JSON is a value that every server reads alike. It is read in place, so its size costs no memory.
// A nil JSON is a value that is absent.
type JSON []byte

// ParseJSON checks a document. It refuses a name that stands twice in an object, since servers differ
// in which of the two they take.
func ParseJSON(text []byte) (JSON, error) {
	d := JSON(text).Decoder()
	_, err := d.ReadToken()
	for err == nil && d.StackDepth() > 0 && d.StackDepth() <= MaxNesting {
		_, err = d.ReadToken()
	}
	if err := CheckJSON(d, err); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(text), nil
}

// CheckJSON says why a document cannot be taken, or returns nil. It is given a decoder that has read the first value,
// or has stopped at an error or past MaxNesting.
func CheckJSON(d *jsontext.Decoder, err error) error {
	switch {
	case d.StackDepth() > MaxNesting:
		return ErrNesting
	case errors.Is(err, jsontext.ErrDuplicateName):
		return errors.New("a name stands twice in one JSON object")
	case err != nil:
		return errors.New("it is not valid JSON")
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its first JSON value")
	}
	return nil
}

// Quote returns a string as JSON.
func Quote(text string) JSON {
	quoted, _ := json.Marshal(text) // a string always can be
	return quoted
}

// Array returns the array of some values.
func Array(items []JSON) JSON {
	out := JSON("[")
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// Decoder returns a reader of the tokens. It reads from a bytes.Buffer, which it does without a copy.
func (j JSON) Decoder() *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(j), jsontext.AllowInvalidUTF8(true))
}

// IsObject reports whether the value is an object.
func (j JSON) IsObject() bool { return len(j) > 0 && j[0] == '{' }

// IsArray reports whether the value is an array.
func (j JSON) IsArray() bool { return len(j) > 0 && j[0] == '[' }

// IsString reports whether the value is a string.
func (j JSON) IsString() bool { return len(j) > 0 && j[0] == '"' }

// next returns the part of j that is the decoder's next value, or nil at the end of an object or array.
func (j JSON) next(d *jsontext.Decoder) JSON {
	if kind := d.PeekKind(); kind == '}' || kind == ']' {
		return nil
	}
	value, _ := d.ReadValue() // ParseJSON has seen to it that there is one
	end := int(d.InputOffset())
	return j[end-len(value) : end : end]
}

// inside returns a decoder that stands after the opening bracket of an object or an array.
func (j JSON) inside() *jsontext.Decoder {
	d := j.Decoder()
	_, _ = d.ReadToken() // the bracket
	return d
}

// Fields yields the members of an object, and nothing for any other value.
func (j JSON) Fields() iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		if !j.IsObject() {
			return
		}
		for d := j.inside(); ; {
			if name := j.next(d); len(name) == 0 || !yield(name.Text(), j.next(d)) {
				return
			}
		}
	}
}

// Items yields the elements of an array, and nothing for any other value.
func (j JSON) Items() iter.Seq[JSON] {
	return func(yield func(JSON) bool) {
		if !j.IsArray() {
			return
		}
		for d := j.inside(); ; {
			if item := j.next(d); len(item) == 0 || !yield(item) {
				return
			}
		}
	}
}

// Batch yields the elements of an array, or else the value itself, as a batch of one.
func (j JSON) Batch() iter.Seq[JSON] {
	if j.IsArray() {
		return j.Items()
	}
	return slices.Values([]JSON{j})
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
func (j JSON) Text() string { return string(j.Unquoted()) }

// Unquoted is Text as bytes, which may be a part of j.
func (j JSON) Unquoted() []byte {
	if !j.IsString() {
		return nil
	}
	if bytes.IndexByte(j, '\\') < 0 && utf8.Valid(j) {
		return bytes.TrimSuffix(j[1:], []byte(`"`))
	}
	text, _ := jsontext.AppendUnquote(nil, j) // it replaces invalid UTF-8 as servers do, and says so
	return text
}

// Absent reports whether the value is missing or null.
func (j JSON) Absent() bool { return j == nil || string(j) == "null" }
