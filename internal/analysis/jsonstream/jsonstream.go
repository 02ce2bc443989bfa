// Package jsonstream walks a JSON document that is too large to hold, such as a recording, one value at a time.
package jsonstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ErrStop ends a walk whose caller wants no more.
var ErrStop = errors.New("stop the walk")

// A Decoder walks a JSON document, and holds only one of its values at a time.
type Decoder struct{ *json.Decoder }

// maxValue is enough for an entry with a large download in it.
const maxValue = 128 << 20

var errLargeValue = fmt.Errorf("an entry is larger than the limit of %d MiB; export the recording without its responses' content",
	maxValue>>20)

// NewDecoder returns a decoder that fails on a value of more than 128 MiB.
func NewDecoder(in io.Reader) Decoder {
	r := &valueReader{src: in}
	r.decoder = json.NewDecoder(r)
	return Decoder{r.decoder}
}

// A valueReader stops a decoder that reads too far without finishing a value, all of which it would keep.
type valueReader struct {
	src     io.Reader
	decoder *json.Decoder
	read    int64
}

func (r *valueReader) Read(p []byte) (int, error) {
	left := maxValue - (r.read - r.decoder.InputOffset())
	if left <= 0 {
		return 0, errLargeValue
	}
	// Reads are filled, since the decoder scans white space anew after each.
	n, err := io.ReadFull(r.src, p[:min(int64(len(p)), left)])
	r.read += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// Each calls visit for each item of the array, or each member of the object, whose first token has been read. visit must read the value.
func (s Decoder) Each(open json.Token, visit func(name string) error) error {
	if open != json.Delim('{') && open != json.Delim('[') {
		return nil // such as null
	}
	for s.More() {
		var name string
		if open == json.Delim('{') {
			key, err := s.Token()
			if err != nil {
				return err
			}
			name, _ = key.(string) // the decoder allows nothing else here
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	_, err := s.Token()
	return err
}

// Enter is Each for the next value.
func (s Decoder) Enter(visit func(name string) error) error {
	open, err := s.Token()
	if err != nil {
		return err
	}
	return s.Each(open, visit)
}

func (s Decoder) skip() error { return s.Decode(new(json.RawMessage)) }

// EachAt calls visit for each item of the array at a path of members.
func (s Decoder) EachAt(path []string, visit func() error) error {
	return s.Enter(func(name string) error {
		switch {
		case len(path) == 0:
			return visit()
		case name == path[0]:
			return s.EachAt(path[1:], visit)
		}
		return s.skip()
	})
}

// IsTypeError reports whether a value was valid JSON of another type, so that the stream can be read on.
func IsTypeError(err error) bool {
	_, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok
}

// WalkError returns the error of a walk as the user is told it, or nil.
func (s Decoder) WalkError(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrStop):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("it cannot be read from byte %d on: %w", s.InputOffset(), err)
}
