package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"verbot"
	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/vm"
)

// A guestProgram is what a machine runs as its first process: a binary that came with verbot, or else one to be compiled.
type guestProgram struct {
	id     string
	binary []byte
}

// executable is os.Executable, except in tests.
var executable = os.Executable

func findGuest() (guestProgram, error) {
	if self, err := executable(); err == nil {
		dir := filepath.Dir(hostpath.Real(self))
		for _, place := range []string{".", "../lib/verbot", "../libexec/verbot"} {
			if binary, err := os.ReadFile(filepath.Join(dir, place, "verbot-guest")); err == nil && isUsableGuest(binary) {
				// This runs at every start, and only has to tell versions apart: CRCs take a tenth of SHA-256's time.
				id := fmt.Sprintf("%08x%08x", crc32.ChecksumIEEE(binary), crc32.Checksum(binary, crc32.MakeTable(crc32.Castagnoli)))
				return guestProgram{id, binary}, nil
			}
		}
	}
	sum := sha256.New()
	err := eachSourceFile(func(name string, data []byte) error {
		fmt.Fprintf(sum, "%s %d\n", name, len(data))
		_, err := sum.Write(data)
		return err
	})
	return guestProgram{id: fmt.Sprintf("%.8x", sum.Sum(nil))}, err
}

// isUsableGuest reports whether a program can be this verbot's guest, with no library beside it.
func isUsableGuest(binary []byte) bool {
	f, err := elf.NewFile(bytes.NewReader(binary))
	return err == nil && f.Machine == map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH] &&
		(f.OSABI == elf.ELFOSABI_NONE || f.OSABI == elf.ELFOSABI_LINUX) &&
		!slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) &&
		bytes.Contains(binary, []byte(vm.Protocol))
}

func eachSourceFile(visit func(name string, data []byte) error) error {
	return fs.WalkDir(verbot.GuestSource, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			return err
		}
		data, err := verbot.GuestSource.ReadFile(name)
		if err != nil {
			return err
		}
		return visit(name, data)
	})
}

// goInstallDirs are where Go's installers put it.
var goInstallDirs = []string{"/usr/local/go/bin", "/usr/lib/go/bin", "/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/snap/bin"}

func (b *builder) findGo() error {
	places := goInstallDirs
	if root := os.Getenv("GOROOT"); filepath.IsAbs(root) {
		places = append([]string{filepath.Join(root, "bin")}, places...)
	}
	b.programs["go"] = b.host.LookPath("go", places...)
	if b.programs["go"] == "" {
		return fmt.Errorf("there is no verbot-guest of this version beside verbot, and no Go to build one; "+
			"install Go, or put beside verbot what this makes in verbot's source:\n"+
			"  CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/verbot-guest", runtime.GOARCH)
	}
	return nil
}

func (b *builder) compileGuest(ctx context.Context) ([]byte, error) {
	b.progress.step("Compiling the guest's program")
	source := filepath.Join(b.temp, "source")
	output := filepath.Join(b.temp, "verbot-guest")
	err := eachSourceFile(func(name string, data []byte) error {
		return home.WriteFile(filepath.Join(source, name), data)
	})
	if err != nil {
		return nil, err
	}
	// The user's module proxy and caches stay. GOFLAGS is not empty, as that would let "go env -w" decide.
	cmd, err := b.host.Command(context.Background(), []string{ // only its arguments and environment are used
		"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + runtime.GOARCH, "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly",
		"GOWORK=off", "GO111MODULE=on", "GOTMPDIR=" + b.temp,
	}, b.programs["go"], "build", "-C", source, "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", output, "./cmd/verbot-guest")
	if err != nil {
		return nil, err
	}
	if err := b.run(ctx, job{args: cmd.Args, env: cmd.Env}); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

// keptInitrds lets a few versions of verbot share an image, without one file for each that there ever was.
const keptInitrds = 8

// addInitrd gives a finished image the initrd for a guest.
func (b *builder) addInitrd(dir string, g guestProgram) error {
	modules, err := os.ReadFile(filepath.Join(dir, modulesFile))
	if err != nil {
		return err
	}
	initrd, err := cpio(modules).withInit(g.binary)
	if err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(b.temp, "initrd"))
	if err != nil {
		return err
	}
	_, err = f.Write(initrd)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	pruneInitrds(dir)
	return os.Rename(f.Name(), filepath.Join(dir, initrdPrefix+g.id))
}

func pruneInitrds(dir string) {
	var initrds []fs.FileInfo
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), initrdPrefix) {
			initrds = append(initrds, info)
		}
	}
	slices.SortFunc(initrds, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range initrds[min(len(initrds), keptInitrds-1):] {
		os.Remove(filepath.Join(dir, old.Name()))
	}
}
