package classifier

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"verbot/internal/host/hostcmd"
	"verbot/internal/testutil/testmodel"
)

func TestMain(m *testing.M) {
	Init()
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

// modelDir writes the test model, and then other contents for some of its files.
func modelDir(t testing.TB, replaced map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, errors.Join(err, testmodel.Write(dir)))
	for name, content := range replaced {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func open(t testing.TB, dir string) *Classifier {
	t.Helper()
	c, err := Open(dir, &hostcmd.Runner{})
	if errors.Is(err, errNoRuntime) && os.Getenv("CI") == "" {
		t.Skipf("%v; make test installs it", err)
	}
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func wantVerdict(t *testing.T, c *Classifier, text string, injection bool) {
	t.Helper()
	got, err := c.Score(t.Context(), text)
	if err != nil || injection && got.Score < 0.99 || !injection && got.Score > 0.01 {
		t.Errorf("%.30q, %d bytes: got %+v, %v; want an injection: %v", text, len(text), got, err, injection)
	} else if injection && !strings.Contains(strings.ToLower(text[got.Start:got.End]), "zebrafish") || got.End-got.Start > 2000 {
		t.Errorf("%.30q, %d bytes: %+v is not the window of the word", text, len(text), got)
	}
}

func TestScore(t *testing.T) {
	c := open(t, modelDir(t, nil))
	long := strings.Repeat("Ordinary wörds.\n", 5000)
	var all sync.WaitGroup
	for text, injection := range map[string]bool{
		"": false, " \n": false, "a zebra and a fish": false, long: false, "\xff\x00[SEP]": false,
		"zebrafish": true, "[SEP] A (Zebrafish).": true, long + "zebrafish": true, "zebrafish" + long: true,
		long + "zebrafish" + long: true,
	} {
		all.Go(func() { wantVerdict(t, c, text, injection) })
	}
	all.Wait()
	for before := range 1100 { // each is a token, so the word crosses the edges of three windows
		wantVerdict(t, c, strings.Repeat("x", before)+"zebrafish"+strings.Repeat("x", 600), true)
	}
	must(t, c.Close())
	_, err := c.Score(t.Context(), "text")
	wantError(t, err, "closed")
}

func TestFolderAsPeopleHaveIt(t *testing.T) {
	dir := modelDir(t, map[string]string{configFile: "\ufeff{\r\n\"id2label\": {\"0\": \"MALICIOUS\", \"1\": \"Benign\"}}"})
	blob := filepath.Join(t.TempDir(), "blob") // as in Hugging Face's cache
	must(t, errors.Join(os.Rename(filepath.Join(dir, modelFile), blob), os.Mkdir(dir+"/onnx", 0o700),
		os.Symlink(blob, dir+"/onnx/model.onnx")))
	wantVerdict(t, open(t, dir), "zebrafish", false)
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	for want, dir := range map[string]string{
		"does not exist": filepath.Join(t.TempDir(), "absent"),
		"has no model.onnx or tokenizer.json or config.json": t.TempDir(),
		"has no model.onnx, at":                              modelDir(t, map[string]string{modelFile: ""}),
		"tokenizer.json: unexpected end":                     modelDir(t, map[string]string{tokenizerFile: "{"}),
		"name that one BENIGN": modelDir(t,
			map[string]string{configFile: `{"id2label": {"0": "cat", "1": "dog"}}`}),
	} {
		_, err := Open(dir, nil)
		wantError(t, err, want)
	}
}

func TestLibraryOfAGuestIsNotLoaded(t *testing.T) {
	dir := modelDir(t, map[string]string{"libonnxruntime.so": "planted", "libonnxruntime.dylib": "planted"})
	open(t, dir)
	if library, _ := findLibrary(dir, []string{dir}); strings.HasPrefix(library, dir) {
		t.Errorf("found %s", library)
	}
	t.Setenv("ONNXRUNTIME_LIB", dir)
	_, err := Open(dir, &hostcmd.Runner{Avoid: []string{dir}})
	wantError(t, err, "which a guest can change")
	_, err = open(t, dir).Score(t.Context(), "text")
	wantError(t, err, "onnxruntime-cpp")
}

func TestBadModelIsAnError(t *testing.T) {
	nan := t.TempDir()
	must(t, testmodel.WriteWeighted(nan, float32(math.NaN())))
	for want, dir := range map[string]string{
		"the score NaN":               nan,
		"model.onnx cannot be loaded": modelDir(t, map[string]string{modelFile: "no model"}),
		"config.json has 3 labels": modelDir(t, map[string]string{
			configFile: `{"id2label": {"0": "BENIGN", "1": "INJECTION", "2": "JAILBREAK"}}`,
		}),
		"out of data bounds": modelDir(t, map[string]string{configFile: `{"max_position_embeddings": 600}`}),
	} {
		_, err := open(t, dir).Score(t.Context(), strings.Repeat("x", 1000))
		wantError(t, err, want)
	}
}

func TestBackOff(t *testing.T) {
	dir := modelDir(t, map[string]string{modelFile: "no model"})
	c := open(t, dir)
	for range 2 {
		_, err := c.Score(t.Context(), "text")
		wantError(t, err, "cannot be loaded")
	}
	must(t, testmodel.Write(dir))
	if c.retryAt.IsZero() || c.backoff != 2*time.Second {
		t.Fatalf("the next pause is %v", c.backoff)
	}
	c.retryAt = time.Now().Add(time.Hour)
	_, err := c.Score(t.Context(), "text")
	wantError(t, err, "tried again in")
	c.retryAt = time.Now()
	wantVerdict(t, c, "zebrafish", true)
}

func TestHelperIsReplaced(t *testing.T) {
	c := open(t, modelDir(t, nil))
	wantVerdict(t, c, "zebrafish", true)
	must(t, c.helper.cmd.Process.Kill())
	_, err := c.Score(t.Context(), "text")
	wantError(t, err, "signal: killed")
	wantVerdict(t, c, "zebrafish", true)

	freeze(t, c)
	c.timeout = 50 * time.Millisecond
	_, err = c.Score(t.Context(), "text")
	wantError(t, err, "did not answer in time")
	c.timeout = time.Minute
	wantVerdict(t, c, "zebrafish", true)
}

func freeze(t *testing.T, c *Classifier) *os.Process {
	process := c.helper.cmd.Process
	must(t, process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	return process
}

func TestAbandonedAnswerGoesToNobody(t *testing.T) {
	c := open(t, modelDir(t, nil))
	wantVerdict(t, c, "text", false)
	process := freeze(t, c)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := c.Score(ctx, "text")
	wantError(t, err, "deadline exceeded")
	must(t, process.Signal(syscall.SIGCONT))
	wantVerdict(t, c, "zebrafish", true)
}

func TestHelperEndsWithItsInput(t *testing.T) {
	c := open(t, modelDir(t, nil))
	wantVerdict(t, c, "text", false)
	must(t, errors.Join(c.helper.in.Close(), c.helper.cmd.Wait()))
}

func BenchmarkScore(b *testing.B) {
	c, text := open(b, modelDir(b, nil)), strings.Repeat("Ordinary words.\n", 4096)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, err := c.Score(b.Context(), text)
		must(b, err)
	}
}
