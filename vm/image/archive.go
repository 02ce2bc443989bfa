package image

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"verbot/internal/host/hostpath"
)

// An archive is the line "verbot-image 1" and a zstd stream of: the manifest, in one record; each of the parts,
// as a record for each run of data after an empty one whose offset is the file's size, and then an empty one;
// and the SHA-256 of all that. It has no file names.
const (
	archiveMagic   = "verbot-image "
	archiveVersion = 1
	maxPartSize    = 1 << 40
)

// A record's header is followed by Length bytes.
type record struct {
	Offset uint64
	Length uint32
}

func writeRecord(w io.Writer, offset int64, data []byte) error {
	if err := binary.Write(w, binary.BigEndian, record{uint64(offset), uint32(len(data))}); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

func readRecord(r io.Reader, buffer []byte) (offset int64, data []byte, err error) {
	var header record
	if err := binary.Read(r, binary.BigEndian, &header); err != nil {
		return 0, nil, err
	}
	if header.Offset > maxPartSize || int64(header.Length) > int64(len(buffer)) {
		return 0, nil, errors.New("a record is too large")
	}
	_, err = io.ReadFull(r, buffer[:header.Length])
	return int64(header.Offset), buffer[:header.Length], err
}

// Export writes an image as an archive, without its initrd, which belongs to one version of verbot.
func (s Store) Export(ctx context.Context, id string, to io.Writer) error {
	if err := s.Has(id); err != nil {
		return err
	}
	dir, m, err := s.open(id)
	if err != nil {
		return err
	}
	manifestJSON, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(to, "%s%d\n", archiveMagic, archiveVersion); err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(to)
	if err != nil {
		return err
	}
	sum := sha256.New()
	w := io.MultiWriter(compressed, sum)
	err = writeRecord(w, 0, manifestJSON)
	for _, name := range imageFiles {
		if err == nil {
			err = exportPart(ctx, w, filepath.Join(dir, name))
		}
	}
	if err == nil {
		_, err = compressed.Write(sum.Sum(nil))
	}
	if closing := compressed.Close(); err == nil {
		err = closing
	}
	return err
}

func exportPart(ctx context.Context, w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := writeRecord(w, info.Size(), nil); err != nil {
		return err
	}
	err = eachDataExtent(f, info.Size(), func(offset int64, data []byte) error {
		return errors.Join(ctx.Err(), writeRecord(w, offset, data))
	})
	if err != nil {
		return err
	}
	return writeRecord(w, 0, nil)
}

// Import adds an archive's image, whole or not at all. An image that is there already is kept, as workspaces may
// rest on it, and added is then false.
func (s Store) Import(ctx context.Context, from io.Reader) (id string, added bool, err error) {
	in := bufio.NewReader(from)
	if err := checkMagic(in); err != nil {
		return "", false, err
	}
	decompressed, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(128<<20), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return "", false, err
	}
	defer decompressed.Close()
	sum := sha256.New()
	r := io.TeeReader(decompressed, sum)
	m, err := readManifest(r)
	if err != nil {
		return "", false, err
	}
	temp, release, err := s.lock(ctx, newDisplay(nil))
	if err != nil {
		return "", false, err
	}
	defer release()
	for _, name := range imageFiles {
		if err := importPart(ctx, r, filepath.Join(temp, name)); err != nil {
			return "", false, err
		}
	}
	rest, err := io.ReadAll(io.LimitReader(decompressed, sha256.Size+1))
	if err != nil {
		return "", false, damagedError(err)
	}
	if !bytes.Equal(rest, sum.Sum(nil)) {
		return "", false, damagedError(errors.New("its checksum is wrong"))
	}
	if hostpath.Exists(filepath.Join(s.Dir, m.id())) {
		_, _, err := s.open(m.id())
		return m.id(), false, err
	}
	return m.id(), true, publish(temp, filepath.Dir(temp), m)
}

func checkMagic(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	number, ours := strings.CutPrefix(string(line), archiveMagic)
	version, err := strconv.Atoi(strings.TrimSpace(number))
	switch {
	case !ours || err != nil || version < 1:
		return errors.New("this is not an image's archive; make one with verbot image export")
	case version > archiveVersion:
		return fmt.Errorf("the archive has format %d, and this verbot reads up to %d; upgrade it", version, archiveVersion)
	}
	return nil
}

func readManifest(r io.Reader) (manifest, error) {
	var m manifest
	_, data, err := readRecord(r, make([]byte, maxExtent))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	recipe := Recipe{m.Packages}
	if err == nil {
		err = recipe.check()
	}
	switch {
	case err != nil:
		return m, damagedError(err)
	case m.Arch != runtime.GOARCH:
		return m, fmt.Errorf("the image is for %q, and this machine is %s; build it on a machine of this architecture",
			m.Arch, runtime.GOARCH)
	case m.Recipe != recipeVersion:
		return m, fmt.Errorf("the image has recipe %d, and this verbot boots recipe %d; "+
			"build and import it with the same version of verbot", m.Recipe, recipeVersion)
	}
	return recipe.manifest(), nil
}

func importPart(ctx context.Context, r io.Reader, path string) error {
	size, _, err := readRecord(r, nil)
	if err != nil {
		return damagedError(err)
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Truncate(size); err != nil {
		return err
	}
	buffer := make([]byte, maxExtent)
	for next := int64(0); ctx.Err() == nil; {
		offset, data, err := readRecord(r, buffer)
		switch {
		case err != nil:
			return damagedError(err)
		case len(data) == 0:
			return f.Close()
		case offset < next || offset+int64(len(data)) > size:
			return damagedError(errors.New("a record is out of place"))
		}
		if _, err := f.WriteAt(data, offset); err != nil {
			return err
		}
		next = offset + int64(len(data))
	}
	return ctx.Err()
}

func damagedError(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return errors.New("the archive is cut short; copy or export it again")
	}
	return fmt.Errorf("the archive is damaged (%w); copy or export it again", cause)
}
