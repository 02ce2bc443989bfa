package image

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// wantedModules are what the guest needs before it has a root to load more from.
func wantedModules(arch string) []string {
	names := strings.Fields("virtio_pci virtio_console virtio_blk ext4 nf_tables nft_chain_nat nft_redir virtiofs")
	if arch == "arm64" {
		names = append(names, "vmw_vsock_virtio_transport")
	}
	return names
}

// A moduleIndex is what depmod knows of a kernel, by the modules' names.
type moduleIndex struct {
	files    map[string]string
	deps     map[string][]string
	softDeps map[string][]string
	builtin  map[string]bool
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func readModuleIndex(dir fs.FS) (moduleIndex, error) {
	index := moduleIndex{map[string]string{}, map[string][]string{}, map[string][]string{}, map[string]bool{}}
	deps, err := fs.ReadFile(dir, "modules.dep")
	if err != nil {
		return index, err
	}
	for line := range strings.Lines(string(deps)) {
		file, needs, _ := strings.Cut(line, ":")
		name := moduleName(file)
		index.files[name] = file
		for _, need := range slices.Backward(strings.Fields(needs)) {
			index.deps[name] = append(index.deps[name], moduleName(need))
		}
	}
	// A kernel may lack these two files.
	builtin, _ := fs.ReadFile(dir, "modules.builtin")
	soft, _ := fs.ReadFile(dir, "modules.softdep")
	for _, file := range strings.Fields(string(builtin)) {
		index.builtin[moduleName(file)] = true
	}
	for line := range strings.Lines(string(soft)) {
		words := strings.Fields(line)
		if len(words) < 4 || words[0] != "softdep" || words[2] != "pre:" {
			continue
		}
		for _, word := range words[3:] {
			if word == "post:" {
				break
			}
			// The alias also stands for drivers that refuse to load on a CPU without their instructions.
			if word == "crc32c" || word == "crypto-crc32c" {
				word = "crc32c_generic"
			}
			index.softDeps[moduleName(words[1])] = append(index.softDeps[moduleName(words[1])], moduleName(word))
		}
	}
	return index, nil
}

// order returns the files to load, each after those that it depends on.
func (index moduleIndex) order(wanted []string) ([]string, error) {
	var files []string
	seen := map[string]bool{}
	var visit func(name string, required bool) error
	visit = func(name string, required bool) error {
		file, exists := index.files[name]
		if seen[name] || index.builtin[name] || !exists && !required {
			return nil
		}
		if !exists {
			return fmt.Errorf("the kernel in Debian's package has no module %s; build the image on another release of Debian", name)
		}
		seen[name] = true
		for _, before := range slices.Concat(index.softDeps[name], index.deps[name]) {
			if err := visit(before, slices.Contains(index.deps[name], before)); err != nil {
				return err
			}
		}
		files = append(files, file)
		return nil
	}
	for _, name := range wanted {
		if err := visit(name, true); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// stripSignature drops a module's signature, which is slow to check under emulation. It ends in a 12-byte
// description, whose last field is its length, and a marker.
func stripSignature(module []byte) []byte {
	rest, signed := bytes.CutSuffix(module, []byte("~Module signature appended~\n"))
	if !signed || len(rest) < 12 {
		return module
	}
	if end := len(rest) - 12 - int(binary.BigEndian.Uint32(rest[len(rest)-4:])); end > 0 {
		return rest[:end]
	}
	return module
}

// packModules returns all of the initrd but the guest.
func (b *builder) packModules(ctx context.Context, root string) (cpio, error) {
	found, _ := fs.Glob(os.DirFS(root), "usr/lib/modules/*-cloud-*/modules.dep")
	if len(found) != 1 {
		return nil, fmt.Errorf("the image has %d cloud kernels, not one; leave kernels out of its packages", len(found))
	}
	dir := filepath.Join(root, filepath.Dir(found[0]))
	index, err := readModuleIndex(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	files, err := index.order(wantedModules(runtime.GOARCH))
	if err != nil {
		return nil, err
	}
	var c cpio
	c.add("dev", modeDir|0o755, nil)
	c.addNode("dev/console", modeChar|0o600, 5, 1, nil)
	c.add("modules", modeDir|0o755, nil)
	for i, file := range files {
		module, err := os.ReadFile(filepath.Join(dir, file))
		if err == nil && strings.HasSuffix(file, ".xz") {
			var plain bytes.Buffer
			err = b.run(ctx, job{args: []string{b.programs["xz"], "-dc"}, stdin: bytes.NewReader(module), stdout: &plain})
			module = plain.Bytes()
		}
		if err != nil {
			return nil, err
		}
		c.add(fmt.Sprintf("modules/%02d-%s.ko", i, moduleName(file)), modeFile|0o644, stripSignature(module))
	}
	c.end()
	return c, nil
}
