package image

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/zstd"
)

// decompressKernel undoes the compression of an arm64 kernel, which Apple's framework does not. An x86 kernel has its
// own unpacker in front, and is left alone.
func decompressKernel(kernel []byte) ([]byte, error) {
	// An EFI "zboot" wrapper gives its payload's offset, size and compression in its header.
	if len(kernel) > 56 && string(kernel[4:8]) == "zimg" {
		offset := int(binary.LittleEndian.Uint32(kernel[8:]))
		size := int(binary.LittleEndian.Uint32(kernel[12:]))
		kernel = kernel[min(offset, len(kernel)):min(offset+size, len(kernel))]
	}
	switch {
	case bytes.HasPrefix(kernel, []byte("\x1f\x8b")):
		r, err := gzip.NewReader(bytes.NewReader(kernel))
		if err != nil {
			return nil, err
		}
		r.Multistream(false)
		return io.ReadAll(r)
	case bytes.HasPrefix(kernel, []byte("\x28\xb5\x2f\xfd")):
		return zstd.DecodeTo(nil, kernel)
	}
	return kernel, nil
}
