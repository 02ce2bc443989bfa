package image

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
)

const bookworm = "NAME=Debian\nID=debian\nVERSION_CODENAME=bookworm\n"

func TestDebianSources(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"one-line": {map[string]string{"etc/os-release": bookworm, "etc/apt/sources.list": `
deb cdrom:[Debian 12]/ bookworm main
deb http://a.example/debian sid main
deb [ arch=amd64,i386 ] http://a.example/debian bookworm main contrib # ours
deb [arch=armhf] http://arm.example/debian bookworm main
deb-src http://src.example/debian bookworm main
#deb http://off.example/debian bookworm main
deb http://a.example/security bookworm-security main
deb https://vendor.example/linux/debian bookworm stable
deb https://browser.example/deb stable main
deb [signed-by=/etc/apt/keyrings/v.gpg] https://vendor.example/debian bookworm main
deb https://known.example/debian bookworm main
`, "var/lib/apt/lists/known.example_debian_dists_bookworm_InRelease": "Origin: Vendor\n",
			"etc/apt/sources.list.d/old.list.disabled": "deb http://old.example/debian bookworm main\n",
		}, "bookworm: a.example bookworm, a.example bookworm-security, "},
		"deb822": {map[string]string{"etc/os-release": bookworm, "etc/apt/mirrors/d.list": "# first\nhttps://m.example/debian\n",
			"etc/apt/sources.list.d/d.sources": `
Types: deb deb-src
# comment
URIs: mirror+file:///etc/apt/mirrors/d.list
Suites: bookworm
  bookworm-updates
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg

Enabled: no
Types: deb
URIs: http://off.example/debian
Suites: bookworm
Components: main
`}, "bookworm: m.example bookworm, m.example bookworm-updates, "},
		"ubuntu": {map[string]string{"etc/os-release": "ID=ubuntu\nVERSION_CODENAME=noble\n",
			"etc/apt/sources.list": "deb http://u.example/ubuntu noble main\ndeb http://vendor.example/debian stable main\n"}, ": "},
	} {
		got, sources := debianSources(mapFS(c.files), "amd64")
		got += ": "
		for _, s := range sources {
			got += s.uri.Host + " " + s.suite + ", "
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestGuestSourcesHaveKeysAndNoPassword(t *testing.T) {
	host := mapFS(map[string]string{"etc/os-release": bookworm, "srv/own.gpg": "key",
		"etc/apt/sources.list": "deb [signed-by=/srv/own.gpg] https://me:hunter2@m.example/os/ bookworm main\n",
		"var/lib/apt/lists/m.example_os_dists_bookworm_InRelease": "Origin: Debian\n"})
	_, sources := debianSources(host, "amd64")
	files := guestSources(host, sources)
	const want = "Types: deb\nURIs: https://m.example/os/\nSuites: bookworm\nComponents: main\nSigned-By: /etc/apt/keyrings/own.gpg\n\n"
	if string(files["etc/apt/sources.list.d/debian.sources"]) != want || string(files["etc/apt/keyrings/own.gpg"]) != "key" {
		t.Errorf("got %q", files)
	}
	got := string(formatSources(sources))
	if !strings.Contains(got, "me:hunter2@") || !strings.Contains(got, "/srv/own.gpg") {
		t.Errorf("the host's apt gets %q", got)
	}
}

func TestScrub(t *testing.T) {
	const root = "/state/.tmp-1/mmdebstrap.Ab_9"
	var raw, clean bytes.Buffer
	w := tar.NewWriter(&raw)
	for name, content := range map[string]string{
		kernelPath: "kernel", "etc/hostname": "secret-host", "etc/resolv.conf": "secret-dns", "etc/tool.conf": "path=" + root + "/usr",
		"etc/apt/apt.conf.d/99mmdebstrap": "secret-proxy", "etc/apt/sources.list.d/0000host.sources": "secret-login",
		"a.pyc": "\x00" + root,
	} {
		must(t, writeEntry(w, &tar.Header{Name: "./" + name, Size: int64(len(content))}, strings.NewReader(content)))
	}
	must(t, w.WriteHeader(&tar.Header{Name: "./link", Typeflag: tar.TypeSymlink, Linkname: root + "/usr/bin/x", Gid: 42}))
	must(t, w.Close())
	kernel, err := scrub(&clean, &raw, "/state/.tmp-1", map[string][]byte{})
	must(t, err)
	all := clean.String()
	if string(kernel) != "kernel" || strings.Contains(all, "secret") || strings.Contains(all, "/state") ||
		!strings.Contains(all, "path=/usr") {
		t.Errorf("got %q", strings.ReplaceAll(all, "\x00", ""))
	}
	for r := tar.NewReader(&clean); ; {
		if header, err := r.Next(); err == io.EOF {
			t.Fatal("the link is gone")
		} else if header.Linkname == "/usr/bin/x" && header.Gid == 42 {
			break
		}
	}
}
