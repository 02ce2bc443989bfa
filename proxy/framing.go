package proxy

import "encoding/binary"

// A framing follows a stream of messages that each start with their length. Nothing may be held back at the
// end of one, since the peer may be waiting for it before it says more.
type framing struct {
	// The length is at the end of a prefix of this size, in the bits of the mask.
	prefixSize int
	mask       uint32

	prefix []byte
	left   int64
}

func grpcFraming() *framing { return &framing{prefixSize: grpcPrefix, mask: 1<<32 - 1} }

// spdyFraming is that of kubectl exec where it does not use WebSocket.
func spdyFraming() *framing { return &framing{prefixSize: 8, mask: 1<<24 - 1} }

// endsMessage takes the next piece of the stream, and reports whether a message ends with it.
func (f *framing) endsMessage(piece []byte) bool {
	for len(piece) > 0 {
		if f.left > 0 {
			n := min(f.left, int64(len(piece)))
			f.left, piece = f.left-n, piece[n:]
			continue
		}
		f.prefix, piece = append(f.prefix, piece[0]), piece[1:]
		if len(f.prefix) == f.prefixSize {
			f.left = int64(binary.BigEndian.Uint32(f.prefix[f.prefixSize-4:]) & f.mask)
			f.prefix = f.prefix[:0]
		}
	}
	return f.left == 0 && len(f.prefix) == 0
}
