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
	lock, err := filelock.Lock(ctx, beside+".lock", func() {
		fmt.Fprintln(progress, "Waiting for another verbot that is downloading the model")
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	_, missingErr := locateIn(dir)
	if missingErr == nil {
		return nil
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and %w; move it away, or name another folder", dir, missingErr)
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

// A fileDownload appends the rest of a remote file to the part that is already on disk.
type fileDownload struct {
	remoteFile
	part     *os.File
	received int64
	progress io.Writer
	shown    time.Time
}

// download fetches a file and verifies its checksum. It gives up after two complete copies that are wrong.
func (h *hub) download(ctx context.Context, file remoteFile, path string, progress io.Writer) error {
	part, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer part.Close()
	t := &fileDownload{remoteFile: file, part: part, progress: progress}
	t.received, err = part.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for range 2 {
		if err := h.complete(ctx, t); err != nil {
			return fmt.Errorf("%w; another try goes on from here", err)
		}
		want, sum := t.checksum()
		if _, err := io.Copy(sum, io.NewSectionReader(part, 0, t.received)); err != nil {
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
func (h *hub) complete(ctx context.Context, t *fileDownload) error {
	furthest, stalled := t.received, 0
	for t.received < t.Size {
		err := h.get(ctx, t.url, t.header(), t.receive)
		if t.received > furthest {
			furthest, stalled = t.received, 0
			continue
		}
		stalled++
		if stalled == 3 {
			return err
		}
		select {
		case <-time.After(time.Duration(stalled) * 250 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
	return nil
}

func (t *fileDownload) restart() error {
	t.received = 0
	return t.part.Truncate(0)
}

func (t *fileDownload) etagFile() string { return t.part.Name() + ".etag" }

func (t *fileDownload) header() http.Header {
	header := http.Header{"Accept-Encoding": {"identity"}}
	if t.received > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", t.received))
		// A weak tag is not allowed here (RFC 9110, 13.1.5). With none, the checksum still decides.
		etag, err := os.ReadFile(t.etagFile())
		if err == nil && strings.HasPrefix(string(etag), `"`) {
			header.Set("If-Range", string(etag))
		}
	}
	return header
}

func (t *fileDownload) receive(resp *http.Response, body io.Reader) error {
	if resp.StatusCode == http.StatusOK {
		err := errors.Join(t.restart(), os.WriteFile(t.etagFile(), []byte(resp.Header.Get("ETag")), 0o600))
		if err != nil {
			return err
		}
	} else if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.received)) {
		return errors.Join(errors.New("the hub sends another range than was asked for"), t.restart())
	}
	_, err := io.CopyN(t, body, t.Size-t.received)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (t *fileDownload) Write(p []byte) (int, error) {
	n, err := t.part.Write(p)
	t.received += int64(n)
	if t.received == t.Size || time.Since(t.shown) > 3*time.Second {
		fmt.Fprintf(t.progress, "  %s: %d%% of %.1f MB\n", t.Path, 100*t.received/t.Size, float64(t.Size)/1e6)
		t.shown = time.Now()
	}
	return n, err
}
