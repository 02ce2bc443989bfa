package image

import (
	"bytes"
	"compress/gzip"
	"slices"
	"strconv"
	"testing"
	"testing/fstest"
)

func mapFS(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

// readCpio reads as the kernel does, up to the first trailer.
func readCpio(t *testing.T, data []byte) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for at := 0; ; {
		if string(data[at:at+6]) != "070701" {
			t.Fatalf("no header at %d", at)
		}
		size, _ := strconv.ParseInt(string(data[at+54:at+62]), 16, 32)
		nameSize, _ := strconv.ParseInt(string(data[at+94:at+102]), 16, 32)
		name := string(data[at+110 : at+110+int(nameSize)-1])
		if name == "TRAILER!!!" {
			return files
		}
		at = (at + 110 + int(nameSize) + 3) / 4 * 4
		files[name] = data[at : at+int(size)]
		at = (at + int(size) + 3) / 4 * 4
	}
}

func TestCpio(t *testing.T) {
	var c cpio
	c.add("modules/00-a.ko", modeFile, []byte("TRAILER!!!"))
	c.end()
	c, err := c.withInit([]byte("odd"))
	must(t, err)
	files := readCpio(t, c)
	if len(files) != 2 || string(files["init"]) != "odd" || string(files["modules/00-a.ko"]) != "TRAILER!!!" {
		t.Errorf("got %q", files)
	}
	_, err = cpio("junk").withInit(nil)
	wantError(t, err, "damaged")
}

func TestModuleOrder(t *testing.T) {
	index, err := readModuleIndex(mapFS(map[string]string{
		"modules.dep": "k/ext4.ko.xz: k/jbd2.ko.xz k/crc16.ko.xz\nk/jbd2.ko.xz:\nk/crc16.ko.xz:\nk/crc32c-intel.ko.xz:\n" +
			"k/crc32c_generic.ko.xz:\nk/virtio-blk.ko: k/crc16.ko.xz\n",
		"modules.softdep": "# comment\nsoftdep jbd2 pre: crypto-crc32c absent post: virtio_blk\n",
		"modules.builtin": "k/virtio_pci.ko\n",
	}))
	must(t, err)
	got, err := index.order([]string{"virtio_pci", "ext4", "virtio_blk"})
	must(t, err)
	if !slices.Equal(got, []string{"k/crc16.ko.xz", "k/crc32c_generic.ko.xz", "k/jbd2.ko.xz", "k/ext4.ko.xz", "k/virtio-blk.ko"}) {
		t.Errorf("got %q", got)
	}
	_, err = index.order([]string{"virtiofs"})
	wantError(t, err, "no module virtiofs")
}

func TestUnsigned(t *testing.T) {
	for _, module := range []string{"code", "codeSIG\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00\x03~Module signature appended~\n"} {
		if got := stripSignature([]byte(module)); string(got) != "code" {
			t.Errorf("got %q", got)
		}
	}
}

func TestBootable(t *testing.T) {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	w.Write([]byte("Image"))
	w.Close()
	header := make([]byte, 64)
	copy(header, "MZ\x00\x00zimg")
	header[8], header[12] = 64, byte(compressed.Len())
	for _, kernel := range [][]byte{[]byte("Image"), compressed.Bytes(), slices.Concat(header, compressed.Bytes(), []byte("rest"))} {
		if got, err := decompressKernel(kernel); string(got) != "Image" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}
