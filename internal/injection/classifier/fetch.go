package classifier

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/filelock"
	"verbot/internal/host/hostpath"
)

// Fetch downloads a model into dir, unless one is there. It works in a folder beside dir, where a later call
// finds what an interrupted one got, and dir appears only once every file has its checksum.
func Fetch(ctx context.Context, client *http.Client, from Source, dir string, progress io.Writer) error {
	if _, err := locateIn(dir); err == nil {
		return nil
	}
	if progress == nil {
		progress = io.Discard
	}
	h, err := newHub(client, from)
	if err != nil {
		return err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	dir = hostpath.Real(dir)
	beside := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	lock, err := filelock.Take(ctx, beside+".lock", func() {
		fmt.Fprintln(progress, "Waiting for another verbot that is downloading the model")
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	_, lacks := locateIn(dir)
	if lacks == nil {
		return nil
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and %w; move it away, or name another folder", dir, lacks)
	}
	if err := h.install(ctx, beside+".download", dir, progress); err != nil {
		return fmt.Errorf("downloading %s from %s: %w", h.Repo, h.base.Host, err)
	}
	return nil
}

func (h *hub) install(ctx context.Context, work, dir string, progress io.Writer) error {
	files, err := h.list(ctx)
	if err != nil {
		return err
	}
	ready := filepath.Join(work, "ready")
	if err := errors.Join(os.RemoveAll(ready), os.MkdirAll(ready, 0o700)); err != nil {
		return err
	}
	fmt.Fprintf(progress, "Downloading %s from %s\n", h.Repo, h.base.Host)
	parts := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// Named by its checksum, a part is never continued with the bytes of another revision.
		sum, _ := files[name].checksum()
		parts[name] = filepath.Join(work, name+"."+sum)
		if err := h.download(ctx, files[name], parts[name], progress); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for name, part := range parts {
		if err := os.Rename(part, filepath.Join(ready, name)); err != nil {
			return err
		}
	}
	if err := syscall.Rename(ready, dir); err != nil { // which, unlike os.Rename, replaces an empty folder
		return fmt.Errorf("%s cannot be made: %w", dir, err)
	}
	return os.RemoveAll(work)
}

// A transfer appends a remote file to what is here of it.
type transfer struct {
	remoteFile
	part     *os.File
	have     int64
	progress io.Writer
	shown    time.Time
}

// download gives up after two whole copies that are wrong.
func (h *hub) download(ctx context.Context, file remoteFile, path string, progress io.Writer) error {
	part, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer part.Close()
	t := &transfer{remoteFile: file, part: part, progress: progress}
	t.have, err = part.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for range 2 {
		if err := h.complete(ctx, t); err != nil {
			return fmt.Errorf("%w; another try goes on from here", err)
		}
		want, sum := t.checksum()
		if _, err := io.Copy(sum, io.NewSectionReader(part, 0, t.have)); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) == want {
			return part.Sync()
		}
		fmt.Fprintf(progress, "  %s has the wrong checksum, and is thrown away\n", t.Path)
		if err := t.restart(); err != nil {
			return err
		}
	}
	return errors.New("it does not have the checksum that the hub lists; try again later, or another HF_ENDPOINT")
}

// complete asks for the rest of a file. It gives up after three attempts in a row that get no further.
func (h *hub) complete(ctx context.Context, t *transfer) error {
	furthest, fruitless := t.have, 0
	for t.have < t.Size {
		err := h.get(ctx, t.url, t.header(), t.receive)
		if t.have > furthest {
			furthest, fruitless = t.have, 0
			continue
		}
		fruitless++
		if fruitless == 3 {
			return err
		}
		select {
		case <-time.After(time.Duration(fruitless) * 250 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
	return nil
}

func (t *transfer) restart() error {
	t.have = 0
	return t.part.Truncate(0)
}

func (t *transfer) etagFile() string { return t.part.Name() + ".etag" }

func (t *transfer) header() http.Header {
	header := http.Header{"Accept-Encoding": {"identity"}}
	if t.have > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", t.have))
		// A weak tag is not allowed here (RFC 9110, 13.1.5). With none, the checksum still decides.
		etag, err := os.ReadFile(t.etagFile())
		if err == nil && strings.HasPrefix(string(etag), `"`) {
			header.Set("If-Range", string(etag))
		}
	}
	return header
}

func (t *transfer) receive(answer *http.Response, body io.Reader) error {
	if answer.StatusCode == http.StatusOK {
		err := errors.Join(t.restart(), os.WriteFile(t.etagFile(), []byte(answer.Header.Get("ETag")), 0o600))
		if err != nil {
			return err
		}
	} else if !strings.HasPrefix(answer.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
		return errors.Join(errors.New("the hub sends another range than was asked for"), t.restart())
	}
	_, err := io.CopyN(t, body, t.Size-t.have)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.part.Write(p)
	t.have += int64(n)
	if t.have == t.Size || time.Since(t.shown) > 3*time.Second {
		fmt.Fprintf(t.progress, "  %s: %d%% of %.1f MB\n", t.Path, 100*t.have/t.Size, float64(t.Size)/1e6)
		t.shown = time.Now()
	}
	return n, err
}
