package classifier

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
)

// errNoRuntime is in Open's error if ONNX Runtime cannot be had.
var errNoRuntime = errors.New("ONNX Runtime was not found")

const howToInstall = "install 1.22 or later, as with `conda install -c conda-forge onnxruntime-cpp` or `brew install onnxruntime`, " +
	"or set ONNXRUNTIME_LIB to its library"

// findLibrary returns the resolved path of ONNX Runtime, passing over any that a guest could have chosen.
func findLibrary(modelDir string, avoid []string) (string, error) {
	if !hasCgo {
		return "", fmt.Errorf("%w: this verbot was built without cgo; build it with CGO_ENABLED=1", errNoRuntime)
	}
	dirs := []string{modelDir}
	named := os.Getenv("ONNXRUNTIME_LIB")
	var candidates []string
	if named != "" {
		dirs = []string{named}
		candidates = []string{named}
	} else {
		if prefix := os.Getenv("CONDA_PREFIX"); prefix != "" {
			dirs = append(dirs, filepath.Join(prefix, "lib"))
		}
		for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
			dirs = append(dirs, filepath.Join(bin, "../lib"))
		}
		triplet := map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[runtime.GOARCH]
		dirs = append(dirs, "/usr/local/lib", "/opt/homebrew/lib", filepath.Join("/usr/lib", triplet), "/usr/lib64", "/usr/lib")
	}
	pattern := "libonnxruntime.so*"
	if runtime.GOOS == "darwin" {
		pattern = "libonnxruntime.*dylib"
	}
	for _, dir := range dirs {
		candidates = append(candidates, globIn(dir, pattern)...)
	}
	candidates = slices.DeleteFunc(candidates, func(path string) bool {
		info, err := os.Stat(path)
		return !filepath.IsAbs(path) || err != nil || !info.Mode().IsRegular()
	})
	for _, path := range candidates {
		if !hostpath.Through(path, avoid...) {
			return hostpath.Real(path), nil
		}
	}
	switch {
	case len(candidates) > 0:
		return "", fmt.Errorf("%w, except as %s, which a guest can change; move it out of the workspace's folders",
			errNoRuntime, candidates[0])
	case named != "":
		return "", fmt.Errorf("%w at ONNXRUNTIME_LIB, %q; give the absolute path of the library or its folder", errNoRuntime, named)
	}
	return "", fmt.Errorf("%w; %s", errNoRuntime, howToInstall)
}

// globIn is filepath.Glob for a folder whose own name is no pattern.
func globIn(dir, pattern string) (paths []string) {
	entries, _ := os.ReadDir(dir) // one that cannot be read has no matches
	for _, entry := range entries {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// CheckRuntime returns why a model in dir could not be run, for want of the runtime, or nil.
func CheckRuntime(dir string, host *hostcmd.Runner) error {
	_, err := findLibrary(dir, host.Avoid)
	return err
}
