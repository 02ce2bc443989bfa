package proxy

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// The first two bytes of a WebSocket frame (RFC 6455, section 5.2).
const (
	wsFinal    = 0x80
	wsReserved = 0x70
	wsControl  = 0x08
	wsOpcode   = 0x0f
	wsText     = 0x01
	wsMasked   = 0x80
	wsLength   = 0x7f
)

// A frameReader reads one direction of a WebSocket.
// Frames keep their bounds, except that one over maxHead is split, as section 5.4 lets a proxy do.
type frameReader struct {
	src     *bufio.Reader
	first   byte // of the frame being read; after its first part, it is a continuation
	mask    []byte
	left    uint64
	payload []byte
}

func newFrameReader(src io.Reader) *frameReader { return &frameReader{src: bufio.NewReader(src)} }

// part returns the first byte and the payload of the next frame. The payload is valid until the next call.
func (f *frameReader) part() (first byte, payload []byte, err error) {
	if f.left == 0 {
		if err := f.readHeader(); err != nil {
			return 0, nil, err
		}
	}
	n := min(f.left, maxHead) // a multiple of four, so the mask stays in step
	f.payload = slices.Grow(f.payload[:0], int(n))[:n]
	if _, err := io.ReadFull(f.src, f.payload); err != nil {
		return 0, nil, err
	}
	applyMask(f.payload, f.mask)
	first = f.first
	f.left -= n
	if f.left > 0 {
		first, f.first = first&^wsFinal, first&^wsOpcode
	}
	return first, f.payload, nil
}

// A frameFilter is those frames, with each payload passed through a filter.
type frameFilter struct {
	*frameReader
	filter     func(payload []byte, isControl, last bool) ([]byte, error)
	out, ready []byte
}

func newFrameFilter(src io.Reader, filter func([]byte, bool, bool) ([]byte, error)) *frameFilter {
	return &frameFilter{frameReader: newFrameReader(src), filter: filter}
}

func (f *frameFilter) Read(p []byte) (int, error) {
	if len(f.ready) == 0 {
		first, payload, err := f.part()
		if err == nil {
			payload, err = f.filter(payload, first&wsControl != 0, first&wsFinal != 0)
		}
		if err != nil {
			return 0, err
		}
		f.out = appendFrame(f.out[:0], first, payload, f.mask != nil)
		f.ready = f.out
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *frameReader) readHeader() error {
	var h [8]byte
	if _, err := io.ReadFull(f.src, h[:2]); err != nil {
		return err
	}
	f.first, f.left, f.mask = h[0], uint64(h[1]&wsLength), nil
	masked := h[1]&wsMasked != 0
	if f.first&wsReserved != 0 || f.first&wsControl != 0 && f.left > 125 {
		return errors.New("a WebSocket frame is malformed, or uses an extension that was not agreed")
	}
	if f.left > 125 {
		clear(h[:])
		extended := h[:]
		if f.left == 126 {
			extended = h[6:]
		}
		if _, err := io.ReadFull(f.src, extended); err != nil {
			return err
		}
		f.left = binary.BigEndian.Uint64(h[:])
	}
	if masked {
		f.mask = make([]byte, 4)
	}
	_, err := io.ReadFull(f.src, f.mask)
	return err
}

func appendFrame(out []byte, first byte, payload []byte, masked bool) []byte {
	switch n := len(payload); {
	case n < 126:
		out = append(out, first, byte(n))
	case n < 1<<16:
		out = binary.BigEndian.AppendUint16(append(out, first, 126), uint16(n))
	default:
		out = binary.BigEndian.AppendUint64(append(out, first, 127), uint64(n))
	}
	var mask []byte
	if masked {
		mask = make([]byte, 4)
		rand.Read(mask)
		out[1] |= wsMasked
	}
	out = append(append(out, mask...), payload...)
	applyMask(out[len(out)-len(payload):], mask)
	return out
}

func applyMask(payload, mask []byte) {
	for i := 0; mask != nil && i < len(payload); i++ {
		payload[i] ^= mask[i%4]
	}
}
