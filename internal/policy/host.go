package policy

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"verbot/internal/host/hostpath"
	"verbot/protocols"
)

func (p *parser) route(s statement) *Problem {
	if err := s.needs(2, 2, "route HOST[:PORT] ADDRESS:PORT"); err != nil {
		return err
	}
	from, err := protocols.ParseEndpoint(strings.TrimPrefix(s.words[1].text, "="), 0)
	if err != nil {
		return problem(s.words[1].at, "a route is for one exact host: %v", err)
	}
	to, err := protocols.ParseEndpoint(s.words[2].text, 0)
	if err != nil {
		return problem(s.words[2].at, "a route leads to ADDRESS:PORT: %v", err)
	} else if to.Port == 0 {
		return problem(s.words[2].at, "the address needs a port, as in %s:8443", s.words[2].text)
	}
	name := strings.TrimSuffix(from.String(), ":0")
	if old, ok := p.policy.Routes[from.Canonical()]; ok && old != to {
		return problem(s.at(), "%s already has a route, to %s", name, old)
	}
	p.policy.Routes[from.Canonical()] = to
	p.emit(s, fmt.Sprintf("route %s %s", name, to))
	return nil
}

func (p *parser) publish(s statement) *Problem {
	if err := s.needs(1, 1, "publish PORT"); err != nil {
		return err
	}
	for _, item := range s.words[1].items() {
		port, err := strconv.ParseUint(item.text, 10, 16)
		if err != nil || port == 0 {
			return problem(item.at, "%q is not a port from 1 to 65535", item.text)
		}
		if !slices.Contains(p.policy.Publish, uint16(port)) {
			p.policy.Publish = append(p.policy.Publish, uint16(port))
			p.emit(s, fmt.Sprintf("publish %d", port))
		}
	}
	return nil
}

func (p *parser) share(s statement) *Problem {
	if err := s.needs(1, 2, "share PATH [rw]"); err != nil {
		return err
	}
	w := s.words[1]
	share := Share{Path: s.absolute(w.text), Writable: len(s.words) == 3 && s.words[2].is("rw")}
	if len(s.words) == 3 && !share.Writable && !s.words[2].is("ro") {
		return problem(s.words[2].at, `%q is not "rw"; a path with spaces needs double quotes`, s.words[2].text)
	}
	if why := p.unshareable(share.Path); why != "" {
		return problem(w.at, "%s cannot be shared: %s", w.text, why)
	}
	resolved := hostpath.Real(share.Path)
	_, err := os.Stat(resolved)
	if err != nil && !hostpath.Within(resolved, p.Project) {
		return problem(w.at, "%s cannot be shared: it does not exist", share.Path)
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
	p.emit(s, text)
	return nil
}

// engineSockets each give whoever can connect to them the whole host.
var engineSockets = []string{"docker.sock", "podman.sock", "containerd.sock", "crio.sock", "buildkitd.sock", "docker.raw.sock"}

func (p *parser) unshareable(path string) (why string) {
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
	// The first pass has taken a writable share's own target for a guest's folder, which must not excuse the way there.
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
