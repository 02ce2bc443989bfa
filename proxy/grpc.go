package proxy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A gRPC message starts with a byte of flags and four of length.
const (
	grpcPrefix     = 5
	grpcCompressed = 1
)

func isGRPC(h http.Header) bool {
	kind := h.Get("Content-Type")
	return strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/grpc-web-text") ||
		strings.HasPrefix(kind, "application/connect+")
}

// A grpcDecompressor turns compressed messages into plain ones. Servers compress when the client did, even
// if asked not to.
type grpcDecompressor struct {
	scope   *scope
	src     io.Reader
	coding  string
	ready   bytes.Buffer
	release func() // of the slot that a large message takes
}

func (u *grpcDecompressor) Read(p []byte) (int, error) {
	if u.ready.Len() == 0 {
		if err := u.next(); err != nil {
			return 0, err
		}
	}
	n, err := u.ready.Read(p)
	if u.ready.Len() == 0 {
		u.ready = bytes.Buffer{}
		u.release()
	}
	return n, err
}

func (u *grpcDecompressor) next() error {
	var prefix [grpcPrefix]byte
	if _, err := io.ReadFull(u.src, prefix[:]); err != nil {
		return err
	}
	sent := &io.LimitedReader{R: u.src, N: int64(binary.BigEndian.Uint32(prefix[1:]))}
	var message io.Reader = sent
	if prefix[0]&grpcCompressed != 0 {
		plain, err := u.scope.decompress(sent, []string{u.coding})
		if err != nil {
			return err
		}
		defer plain.Close()
		message, prefix[0] = plain, prefix[0]&^grpcCompressed
	}
	whole, release, err := u.scope.readResponse(io.MultiReader(bytes.NewReader(prefix[:]), message), grpcPrefix+maxBody+1)
	n := len(whole) - grpcPrefix
	switch {
	case err != nil:
	case n > maxBody:
		err = fmt.Errorf("%w: a message is over the limit of %d MiB", errUnreadable, maxBody>>20)
	case sent.N > 0:
		err = io.ErrUnexpectedEOF
	default:
		binary.BigEndian.PutUint32(whole[1:], uint32(n))
		u.ready = *bytes.NewBuffer(whole)
		u.release = release
		return nil
	}
	release()
	return err
}
