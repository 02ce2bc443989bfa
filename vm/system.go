package vm

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"verbot/internal/host/hostpath"
)

// systemDirs are all that a guest sees of the host by default, besides /etc. It is an allow-list, because a unix socket stays
// connectable through a read-only mount, and nobody can list every place that has one.
var systemDirs = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store", "/gnu/store",
	"/var/lib/dpkg", "/var/lib/apt", "/var/lib/ca-certificates", "/var/cache/fontconfig",
}

// SystemDirs returns the host folders that every guest sees, read-only.
func SystemDirs() []string { return append(slices.Clone(systemDirs), "/etc") }

// hiddenEtcEntries are the parts of /etc that any user may read, but that are about the host, or can hold a proxy's password.
var hiddenEtcEntries = []string{"environment", "verbot", "machine-id", "ld.so.preload", "docker", "NetworkManager", "netplan"}

// verbotDir is where the guest finds what verbot has written for it.
const verbotDir = "/run/verbot"

// emptyFile is what a hidden file shows.
const emptyFile = verbotDir + "/empty"

// systemSpec returns the mounts, links and guards of the host's system.
func systemSpec() (system Spec) {
	for _, dir := range systemDirs {
		resolved, links := hostpath.Follow(dir)
		if _, err := os.Stat(resolved); err == nil {
			system.Mounts = append(system.Mounts, Mount{Path: resolved})
			for _, l := range links {
				system.Links = append(system.Links, Link(l))
			}
		}
	}
	// /etc is shown entry by entry. Were it one mount with masks on top, the host could take a mask off by
	// replacing the file under it, as passwd does with /etc/shadow.
	entries, _ := os.ReadDir("/etc") // with none, the guest has only the files made here
	for _, e := range entries {
		path := "/etc/" + e.Name()
		if slices.Contains(hiddenEtcEntries, e.Name()) {
			continue
		}
		system.addEntry(path, e)
		if e.IsDir() && isPublic(e) {
			system.Guards = hidePrivate(system.Guards, path)
		}
	}
	system.Guards = hidePrivate(system.Guards, "/usr/local/etc")
	return system
}

// addSystem returns a spec with the system in it.
func addSystem(system, s Spec) Spec {
	s.Files = slices.Concat(identityFiles(s.Home), s.Files, []File{{Path: emptyFile}})
	for _, f := range s.Files {
		if hostpath.Within(f.Path, "/etc") && !hostpath.Exists(f.Path) {
			system.splitMountsAbove(f.Path)
		}
	}
	replaced := func(path string) bool {
		return hostpath.Within(path, "/etc") && slices.ContainsFunc(s.Files, func(f File) bool { return f.Path == path })
	}
	system.Mounts = slices.DeleteFunc(system.Mounts, func(m Mount) bool { return replaced(m.Path) })
	system.Links = slices.DeleteFunc(system.Links, func(l Link) bool { return replaced(l.Path) })
	system.Guards = s.exceptRequested(system.Guards)
	s.Mounts = append(system.Mounts, s.Mounts...)
	s.Links = append(system.Links, s.Links...)
	s.Guards = slices.Concat(system.Guards, s.Guards, hideSockets(s.Mounts))
	return s
}

// exceptRequested removes the guards on the home and on the spec's mounts, so that what the user has shared is shown whole. If a
// hidden folder lies above such a path, its other entries stay hidden.
func (s Spec) exceptRequested(guards []Guard) []Guard {
	requested := []string{s.Home}
	if s.Home == "/" { // a hypervisor's, which has none
		requested = nil
	}
	for _, m := range s.Mounts {
		requested = append(requested, m.Path)
	}
	var kept []Guard
	for _, g := range guards {
		isAbove := slices.ContainsFunc(requested, func(path string) bool { return hostpath.Within(path, g.Path) })
		switch {
		case hostpath.Within(g.Path, requested...):
		case isAbove:
			kept = append(kept, s.exceptRequested(hideEntries(g.Path))...)
		default:
			kept = append(kept, g)
		}
	}
	return kept
}

// hideEntries returns a guard for each entry of a folder, except its links.
func hideEntries(dir string) (guards []Guard) {
	entries, _ := os.ReadDir(dir) // what we cannot list, the guest cannot either
	for _, e := range entries {
		if e.Type() != fs.ModeSymlink {
			guards = append(guards, Guard{Path: filepath.Join(dir, e.Name())})
		}
	}
	return guards
}

// splitMountsAbove shows each folder above a new file entry by entry, since nothing can be added to a read-only mount.
func (s *Spec) splitMountsAbove(file string) {
	for {
		i := slices.IndexFunc(s.Mounts, func(m Mount) bool { return hostpath.Within(file, m.Path) })
		if i < 0 {
			return
		}
		dir := s.Mounts[i].Path
		s.Mounts = slices.Delete(s.Mounts, i, i+1)
		entries, _ := os.ReadDir(dir) // what we cannot list, the guest goes without
		for _, e := range entries {
			s.addEntry(filepath.Join(dir, e.Name()), e)
		}
	}
}

// addEntry shows one entry of a folder, if it is a link or is public.
func (s *Spec) addEntry(path string, e fs.DirEntry) {
	if target, err := os.Readlink(path); err == nil {
		s.Links = append(s.Links, Link{path, target})
	} else if isPublic(e) {
		s.Mounts = append(s.Mounts, Mount{Path: path})
	}
}

// isPublic reports whether every user may read a file or folder. That matters because the guest has the user's own id, which may be
// root's, or be in a group such as shadow.
func isPublic(e fs.DirEntry) bool {
	info, err := e.Info()
	return err == nil && info.Mode()&0o004 != 0 && (info.IsDir() || info.Mode().IsRegular())
}

func hidePrivate(guards []Guard, dir string) []Guard {
	entries, _ := os.ReadDir(dir) // what we cannot list, the guest cannot either
	for _, e := range entries {
		switch {
		case e.Type() == fs.ModeSymlink:
		case !isPublic(e):
			guards = append(guards, Guard{Path: filepath.Join(dir, e.Name())})
		case e.IsDir():
			guards = hidePrivate(guards, filepath.Join(dir, e.Name()))
		}
	}
	return guards
}

// identityFiles say who and where the guest is, and keep look-ups off the host's daemons.
func identityFiles(home string) []File {
	name := "user"
	if u, err := user.Current(); err == nil && u.Username != "" {
		name = u.Username
	}
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", name, os.Getuid(), os.Getgid(), home)
	group := fmt.Sprintf("%s:x:%d:\nnogroup:x:65534:\n", name, os.Getgid())
	passwd += "nobody:x:65534:65534::/nonexistent:/bin/false\n"
	if os.Getuid() == 0 { // whose install scripts give files to www-data and the like, by name
		passwd, group = addHostAccounts(os.DirFS("/"), passwd, group)
	}
	return append(networkFiles(),
		File{"/etc/passwd", []byte(passwd)},
		File{"/etc/group", []byte(group)},
		File{"/etc/nsswitch.conf", []byte("passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n")},
	)
}

func networkFiles() []File {
	return []File{
		{"/etc/hostname", []byte(hostname + "\n")},
		{"/etc/hosts", []byte("127.0.0.1 localhost " + hostname + "\n::1 localhost ip6-localhost\n")},
		{"/etc/resolv.conf", fmt.Appendf(nil, "nameserver %s\n", slotAddr(synthetic4, resolverSlot))},
	}
}
