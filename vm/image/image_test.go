package image

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"verbot/internal/host/home"
	"verbot/internal/testutil/testdeps"
	"verbot/vm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, says ...string) {
	t.Helper()
	for _, part := range says {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func writeSparse(t *testing.T, path string) {
	t.Helper()
	f, err := os.Create(path)
	must(t, err)
	defer f.Close()
	must(t, f.Truncate(16<<20+7))
	f.WriteAt([]byte("start"), 0)
	f.WriteAt(make([]byte, 2<<20), 1<<20)
	f.WriteAt(bytes.Repeat([]byte("middle"), 200_000), 8<<20+3)
}

func wantSparseCopy(t *testing.T, got, want string) {
	t.Helper()
	a, err := os.ReadFile(got)
	must(t, err)
	if b, _ := os.ReadFile(want); !bytes.Equal(a, b) {
		t.Errorf("%s differs from %s", got, want)
	}
	info, _ := os.Stat(got)
	if runtime.GOOS == "linux" && info.Sys().(*syscall.Stat_t).Blocks*512 > 2<<20 {
		t.Errorf("%s has lost its holes", got)
	}
}

// storeWith returns a store that has a made-up image, without an initrd.
func storeWith(t *testing.T, m manifest) Store {
	t.Helper()
	s := Store{t.TempDir()}
	dir := filepath.Join(s.Dir, "new")
	var modules cpio
	modules.end()
	must(t, home.WriteFile(filepath.Join(dir, modulesFile), modules))
	must(t, home.WriteFile(filepath.Join(dir, kernelFile), []byte("kernel")))
	must(t, home.WriteFile(filepath.Join(dir, homeFile), nil))
	writeSparse(t, filepath.Join(dir, systemFile))
	must(t, publish(dir, s.Dir, m))
	return s
}

func exported(t *testing.T, m manifest) []byte {
	t.Helper()
	var archive bytes.Buffer
	must(t, storeWith(t, m).Export(t.Context(), m.id(), &archive))
	return archive.Bytes()
}

func wantNothingLeft(t *testing.T, s Store) {
	t.Helper()
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if entry.IsDir() {
			t.Errorf("%s was left", entry.Name())
		}
	}
}

func TestRecipes(t *testing.T) {
	a, b := (Recipe{[]string{"jq", "g++", "jq", "git"}}).ID(), (Recipe{[]string{"g++", "jq"}}).ID()
	if a != b || a == (Recipe{}).ID() {
		t.Errorf("ids are %s and %s", a, b)
	}
	for name, valid := range map[string]bool{"g++": true, "libglib2.0-0": true, "7zip": true, "": false, "a": false,
		"-o": false, "git-": false, "?essential": false, "a b": false, "jq\n": false, "jq=1": false, "./a.deb": false} {
		if ValidPackage(name) != valid {
			t.Errorf("ValidPackage(%q) is not %v", name, valid)
		}
	}
}

func TestManifestSample(t *testing.T) {
	m, _, err := home.Load[manifest]("../../testdata/formats/image-v1.json")
	must(t, err)
	if m.Recipe != 1 || m.Arch != "amd64" || !slices.Equal(m.Packages, []string{"jq", "ripgrep"}) || m.id() != "b0e948463c8e" {
		t.Errorf("got %+v, with id %s", m, m.id())
	}
}

func TestArchiveSample(t *testing.T) {
	sample, err := os.ReadFile("../../testdata/formats/image-v1.archive")
	must(t, err)
	s := Store{t.TempDir()}
	id, _, err := s.Import(t.Context(), bytes.NewReader(sample))
	if runtime.GOARCH != "amd64" {
		wantError(t, err, `the image is for "amd64"`)
		return
	}
	must(t, err)
	kernel, _ := os.ReadFile(filepath.Join(s.Dir, id, kernelFile))
	if id != "b0e948463c8e" || string(kernel) != "kernel" {
		t.Errorf("image %s has the kernel %q", id, kernel)
	}
	want := filepath.Join(t.TempDir(), systemFile)
	writeSparse(t, want)
	wantSparseCopy(t, filepath.Join(s.Dir, id, systemFile), want)
}

func TestCopySparse(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	writeSparse(t, from)
	must(t, CopySparse(to, from))
	wantSparseCopy(t, to, from)
	if info, _ := os.Stat(to); info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestExportAndImport(t *testing.T) {
	r := Recipe{[]string{"jq"}}
	from, to := storeWith(t, r.manifest()), Store{t.TempDir()}
	var archive bytes.Buffer
	must(t, from.Export(t.Context(), r.ID(), &archive))
	for _, first := range []bool{true, false} {
		id, added, err := to.Import(t.Context(), bytes.NewReader(archive.Bytes()))
		if id != r.ID() || added != first || err != nil {
			t.Fatalf("got %s, %v, %v", id, added, err)
		}
	}
	for _, name := range imageFiles {
		wantSparseCopy(t, filepath.Join(to.Dir, r.ID(), name), filepath.Join(from.Dir, r.ID(), name))
	}
}

func TestImportRefuses(t *testing.T) {
	good := exported(t, Recipe{}.manifest())
	magic, compressed, _ := bytes.Cut(good, []byte("\n"))
	plain, err := zstd.DecodeTo(nil, compressed)
	must(t, err)
	changed := zstd.EncodeTo([]byte(string(magic)+"\n"), bytes.Replace(plain, []byte("kernel"), []byte("kennel"), 1))
	for _, c := range []struct {
		says    string
		archive []byte
	}{
		{"not an image's archive", nil},
		{"not an image's archive", []byte("hello\n")},
		{"upgrade it", []byte("verbot-image 2\n")},
		{"cut short", good[:len(magic)+1]},
		{"cut short", good[:len(good)/2]},
		{"cut short", good[:len(good)-1]},
		{"checksum is wrong", changed},
		{`is for "riscv64"`, exported(t, manifest{recipeVersion, "riscv64", nil})},
		{"same version of verbot", exported(t, manifest{recipeVersion + 1, runtime.GOARCH, nil})},
		{"not the name of a Debian package", exported(t, manifest{recipeVersion, runtime.GOARCH, []string{"../x"}})},
	} {
		s := Store{t.TempDir()}
		_, _, err := s.Import(t.Context(), bytes.NewReader(c.archive))
		wantError(t, err, c.says)
		wantNothingLeft(t, s)
	}
}

func TestRemove(t *testing.T) {
	s, id, workspaces := storeWith(t, Recipe{}.manifest()), Recipe{}.ID(), t.TempDir()
	disk := filepath.Join(workspaces, "review", "system-"+id+".qcow2")
	must(t, home.WriteFile(disk, nil))
	wantError(t, s.Remove(t.Context(), id, workspaces), "in use by review")
	wantError(t, s.Remove(t.Context(), "..", workspaces), "there is no image")
	must(t, os.Remove(disk))
	must(t, s.Remove(t.Context(), id, workspaces))
	wantNothingLeft(t, s)
}

// This compiles the embedded source, and so finds a package that the guest imports and source.go lacks.
func TestAnImageGetsItsInitrd(t *testing.T) {
	testdeps.Slow(t) // it compiles the guest with flags of its own
	for name, value := range map[string]string{"GOFLAGS": "-mod=vendor", "GOOS": "windows", "GOWORK": "/nowhere/go.work"} {
		t.Setenv(name, value)
	}
	real := storeWith(t, Recipe{}.manifest())
	s := Store{filepath.Join(t.TempDir(), "link")}
	must(t, os.Symlink(real.Dir, s.Dir))
	if _, err := s.Find(Recipe{}); !errors.Is(err, ErrMissing) {
		t.Fatalf("got %v", err)
	}
	img, err := s.Prepare(t.Context(), Recipe{}, io.Discard)
	must(t, err)
	initrd, err := os.ReadFile(img.Initrd)
	must(t, err)
	program := readCpio(t, initrd)["init"]
	if !isUsableGuest(program) || strings.HasPrefix(img.System, s.Dir) {
		t.Fatalf("%+v has no usable guest, or is not resolved", img)
	}

	// A binary that came with verbot needs no Go.
	prefix := t.TempDir()
	must(t, home.WriteFile(filepath.Join(prefix, "bin/verbot-guest"),
		bytes.ReplaceAll(program, []byte(vm.Protocol), bytes.ToUpper([]byte(vm.Protocol)))))
	must(t, home.WriteFile(filepath.Join(prefix, "libexec/verbot/verbot-guest"), program))
	replace(t, &executable, func() (string, error) { return filepath.Join(prefix, "bin/verbot"), nil })
	replace(t, &goInstallDirs, nil)
	t.Setenv("PATH", "")
	t.Setenv("GOROOT", "")
	img, err = s.Prepare(t.Context(), Recipe{}, io.Discard)
	must(t, err)
	if again, _ := os.ReadFile(img.Initrd); !bytes.Equal(again, initrd) {
		t.Error("the guest of another protocol was taken")
	}
}

func replace[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}
