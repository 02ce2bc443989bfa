package image

import (
	"bytes"
	"errors"
	"fmt"
)

// A cpio is an archive in the "newc" format, which the kernel unpacks as its first root.
type cpio []byte

const (
	modeDir  = 0o040000
	modeFile = 0o100000
	modeChar = 0o020000

	cpioHeaderSize = 110
	cpioTrailer    = "TRAILER!!!"
)

func (c *cpio) add(name string, mode int, data []byte) { c.addNode(name, mode, 0, 0, data) }

func (c *cpio) addNode(name string, mode, major, minor int, data []byte) {
	inode := len(*c) + 1
	*c = append(*c, "070701"...)
	// The fields: inode, mode, uid, gid, links, time, size, the holding device, the node's own, name size, checksum.
	for _, field := range []int{inode, mode, 0, 0, 1, 0, len(data), 0, 0, major, minor, len(name) + 1, 0} {
		*c = fmt.Appendf(*c, "%08x", field)
	}
	for _, piece := range [][]byte{append([]byte(name), 0), data} {
		*c = append(*c, piece...)
		*c = append(*c, make([]byte, -len(*c)&3)...)
	}
}

func (c *cpio) end() { c.add(cpioTrailer, 0, nil) }

// withInit returns a finished archive with the program that the kernel starts.
func (c cpio) withInit(program []byte) (cpio, error) {
	at := bytes.LastIndex(c, []byte(cpioTrailer)) - cpioHeaderSize
	if at < 0 || !bytes.HasPrefix(c[at:], []byte("070701")) {
		return nil, errors.New("the image's modules are damaged; remove the image with verbot image remove, and build it again")
	}
	c = c[:at:at]
	c.add("init", modeFile|0o755, program)
	c.end()
	return c, nil
}
