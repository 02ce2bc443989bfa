package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
)

// kernelPath is where the kernel's hook leaves it. The guest has no use for it.
const kernelPath = "verbot-kernel"

// guestFiles replace what mmdebstrap copies from the host, and settle how apt behaves in a machine with no init system.
var guestFiles = map[string]string{
	"etc/hostname":                   "verbot\n",
	"etc/resolv.conf":                "",
	"etc/apt/apt.conf.d/50recommend": "APT::Install-Recommends \"false\";\n",
	"usr/sbin/policy-rc.d":           "#!/bin/sh\n# Packages start no services.\nexit 101\n",
}

// hostFiles hold the host's apt settings and sources as they are, passwords included.
var hostFiles = protocols.LazyRegexp(`^etc/apt/(apt\.conf\.d/\d+mmdebstrap|sources\.list\.d/\d+host\.sources)$`)

// maxScanned bounds the files that are searched for the host's paths. Larger ones come from packages as they are.
const maxScanned = 4 << 20

// scrub copies mmdebstrap's archive without the traces of the host, adds files, and takes the kernel out.
// temp is the folder in which mmdebstrap worked, whose path fakechroot lets slip at times.
func scrub(to io.Writer, from io.Reader, temp string, added map[string][]byte) (kernel []byte, err error) {
	added = maps.Clone(added)
	for name, content := range guestFiles {
		added[name] = []byte(content)
	}
	leak := regexp.MustCompile(regexp.QuoteMeta(temp) + `/mmdebstrap\.\w+`)
	in := tar.NewReader(from)
	out := tar.NewWriter(to)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := path.Clean(header.Name)
		if _, replaced := added[name]; replaced || hostFiles().MatchString(name) {
			continue
		}
		if name == kernelPath {
			kernel, err = io.ReadAll(in)
			if err != nil {
				return nil, err
			}
			continue
		}
		if err := scrubEntry(out, header, in, leak); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		header := &tar.Header{Name: "./" + name, Mode: 0o644, Size: int64(len(added[name])), ModTime: time.Now().Truncate(time.Second)}
		if strings.HasPrefix(name, "usr/sbin/") {
			header.Mode = 0o755
		}
		if err := writeEntry(out, header, bytes.NewReader(added[name])); err != nil {
			return nil, err
		}
	}
	if kernel == nil {
		return nil, errors.New("no cloud kernel was among Debian's packages; check that the host's apt sources have the component main")
	}
	return kernel, out.Close()
}

func scrubEntry(out *tar.Writer, header *tar.Header, content io.Reader, leak *regexp.Regexp) error {
	if leak.MatchString(header.Linkname) {
		header.Linkname = path.Clean("/" + leak.ReplaceAllString(header.Linkname, ""))
	}
	if header.Typeflag != tar.TypeReg || header.Size > maxScanned {
		return writeEntry(out, header, content)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if leak.Match(data) {
		// A binary file cannot be fixed. One that was made during the build is a cache, such as Python's bytecode.
		if bytes.IndexByte(data, 0) >= 0 {
			return nil
		}
		data = leak.ReplaceAll(data, nil)
		header.Size = int64(len(data))
	}
	return writeEntry(out, header, bytes.NewReader(data))
}

func writeEntry(out *tar.Writer, header *tar.Header, content io.Reader) error {
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return err
}
