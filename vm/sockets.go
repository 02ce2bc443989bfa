package vm

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"verbot/internal/host/hostpath"
)

// socketSweepPeriod is how long a socket that the host has just made can stay in the guest's reach.
const socketSweepPeriod = 500 * time.Millisecond

// hideNewSockets hides the sockets that the host makes while the guest runs. The guest's own are in another network
// namespace, and so are not listed. A socket that cannot be hidden ends the guest.
func (g *namespaces) hideNewSockets(requested Spec) {
	sweep := time.NewTicker(socketSweepPeriod)
	defer sweep.Stop()
	for {
		select {
		case <-g.done:
			return
		case <-sweep.C:
		}
		g.guardOrClose(hideSockets(g.layout.Mounts), requested.GuardFailed)
	}
}

// hideSockets hides the host's listening sockets that lie below a mount. One that is itself a mount was shared on purpose.
func hideSockets(mounts []Mount) []Guard {
	var guards []Guard
	for _, path := range hostSockets(mounts) {
		info, err := os.Lstat(path)
		if err != nil || info.Mode().Type() != fs.ModeSocket {
			continue
		}
		path = hostpath.Real(path)
		isShown := slices.ContainsFunc(mounts, func(m Mount) bool { return hostpath.Within(path, m.Path) })
		isShared := slices.ContainsFunc(mounts, func(m Mount) bool { return m.Path == path })
		if isShown && !isShared {
			guards = append(guards, Guard{Path: path})
		}
	}
	return guards
}

// hostSockets returns the paths at which the host may have a socket. The kernel lists a name as it was bound, so a
// relative one is tried in each writable mount, such as the project.
func hostSockets(mounts []Mount) []string {
	table, _ := os.ReadFile("/proc/net/unix") // without it, there is nothing to go by
	var paths []string
	for line := range strings.Lines(string(table)) {
		const fieldsBeforeName = 7
		name := strings.TrimSuffix(line, "\n")
		for range fieldsBeforeName {
			_, name, _ = strings.Cut(strings.TrimLeft(name, " "), " ")
		}
		switch {
		case name == "" || name[0] == '@': // unnamed or abstract
		case filepath.IsAbs(name):
			paths = append(paths, name)
		default:
			for _, m := range mounts {
				if m.Writable {
					paths = append(paths, filepath.Join(m.Path, name))
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
