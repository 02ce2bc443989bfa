package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
)

func (p *parser) parseShare(s statement) *Problem {
	if err := s.checkArgCount(1, 2, "share PATH [rw]"); err != nil {
		return err
	}
	w := s.words[1]
	share := Share{Path: s.absolutePath(w.text), Writable: len(s.words) == 3 && s.words[2].is("rw")}
	if len(s.words) == 3 && !share.Writable && !s.words[2].is("ro") {
		return problemAt(s.words[2].at, `%q is not "rw"; a path with spaces needs double quotes`, s.words[2].text)
	}
	if why := p.whyUnshareable(share.Path); why != "" {
		return problemAt(w.at, "%s cannot be shared: %s", w.text, why)
	}
	resolved := hostpath.Real(share.Path)
	_, err := os.Stat(resolved)
	if err != nil && !hostpath.Within(resolved, p.Project) {
		return problemAt(w.at, "%s cannot be shared: it does not exist", share.Path)
	}
	p.policy.Shares = append(p.policy.Shares, share)
	text := "share " + quoteIfNeeded(share.Path)
	if share.Writable {
		text += " rw"
	}
	host := p.policy.Host
	if share.Writable && !slices.Contains(host.Avoid, resolved) {
		host.Avoid = append(host.Avoid, resolved)
	}
	p.addPrintedLine(s, text)
	return nil
}

// engineSockets are the sockets of container engines. Each gives the whole host to whoever can connect.
var engineSockets = []string{"docker.sock", "podman.sock", "containerd.sock", "crio.sock", "buildkitd.sock", "docker.raw.sock"}

func (p *parser) whyUnshareable(path string) (why string) {
	resolved := hostpath.Real(path)
	for _, own := range []string{p.Dirs.Config, p.Dirs.State, filepath.Dir(BaseRules)} {
		own = hostpath.Real(own)
		if hostpath.Within(own, resolved) || hostpath.Within(resolved, own) {
			return "it overlaps verbot's own folder " + own
		}
	}
	const engine = "the Docker socket, or its like, gives the whole host to whoever can reach it"
	if slices.Contains(engineSockets, filepath.Base(path)) || slices.Contains(engineSockets, filepath.Base(resolved)) {
		return engine
	}
	sockets := []string{"/run/docker.sock", "/var/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock"}
	if socket, ok := strings.CutPrefix(os.Getenv("DOCKER_HOST"), "unix://"); ok {
		sockets = append(sockets, socket)
	}
	for _, name := range engineSockets {
		for _, dir := range []string{resolved, resolved + "/run", resolved + "/desktop", resolved + "/podman"} {
			info, err := os.Stat(filepath.Join(dir, name))
			if err == nil && info.Mode().Type() == fs.ModeSocket {
				return engine
			}
		}
	}
	// The first pass has marked a writable share's own target as guest-writable. That must not excuse a symlink on the path to
	// it.
	others := slices.DeleteFunc(slices.Clone(p.policy.Host.Avoid), func(dir string) bool { return dir == resolved && dir != p.Project })
	switch {
	case slices.ContainsFunc(sockets, func(socket string) bool { return hostpath.Within(hostpath.Real(socket), resolved) }):
		return engine
	case hostpath.Within(resolved, "/proc", "/sys") || resolved == "/dev":
		return "it shows the host's processes or devices"
	case hostpath.Escapes(path, others...):
		return "it passes a link that a guest could have made; name the path that it leads to"
	}
	return ""
}
