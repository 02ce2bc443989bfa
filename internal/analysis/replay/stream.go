package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// errStop ends a walk whose caller wants no more.
var errStop = errors.New("no more is wanted")

// A stream walks a JSON document, and holds only one of its values at a time.
type stream struct{ *json.Decoder }

// maxValue leaves room for an entry with a large download in it.
const maxValue = 128 << 20

var errLargeValue = fmt.Errorf("an entry is larger than the limit of %d MiB; export the recording without its responses' content",
	maxValue>>20)

func newStream(in io.Reader) stream {
	r := &valueReader{src: in}
	r.decoder = json.NewDecoder(r)
	return stream{r.decoder}
}

// A valueReader stops a decoder that reads too far without finishing a value, all of which it would keep.
type valueReader struct {
	src     io.Reader
	decoder *json.Decoder
	read    int64
}

func (r *valueReader) Read(p []byte) (int, error) {
	room := maxValue - (r.read - r.decoder.InputOffset())
	if room <= 0 {
		return 0, errLargeValue
	}
	// Reads are filled, since the decoder scans white space anew after each.
	n, err := io.ReadFull(r.src, p[:min(int64(len(p)), room)])
	r.read += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// each calls visit for each item of the array, or each member of the object, whose first token has been read. visit must read the value.
func (s stream) each(open json.Token, visit func(name string) error) error {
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

// enter is each for the next value.
func (s stream) enter(visit func(name string) error) error {
	open, err := s.Token()
	if err != nil {
		return err
	}
	return s.each(open, visit)
}

func (s stream) skip() error { return s.Decode(new(json.RawMessage)) }

// at calls visit for each item of the array at a path of members.
func (s stream) at(path []string, visit func() error) error {
	return s.enter(func(name string) error {
		switch {
		case len(path) == 0:
			return visit()
		case name == path[0]:
			return s.at(path[1:], visit)
		}
		return s.skip()
	})
}

// isMistyped reports whether a value was valid JSON of another type, so that the stream can be read on.
func isMistyped(err error) bool {
	_, is := errors.AsType[*json.UnmarshalTypeError](err)
	return is
}

// explain returns the error of a walk as the user is told it, or nil.
func (s stream) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, errStop):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("it cannot be read from byte %d on: %w", s.InputOffset(), err)
}
