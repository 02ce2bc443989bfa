package vm

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"verbot/internal/host/hostpath"
)

// When root runs verbot, the guest has root's id, and so could read root-only files in the folders that every guest sees.

const (
	// entriesBeforeStart is how far the search gets before the first command.
	entriesBeforeStart = 2000
	// systemLevels is how deep the search goes into the distribution's part of /usr, as far as /usr/share/app/key.
	// Distributions ship no secrets, and the whole of it would cost each workspace seconds.
	systemLevels = 3
	allLevels    = math.MaxInt
)

// libraryFolders hold installed packages, which keep no secret. A strict umask, or the modes in their archives, make them private.
var libraryFolders = []string{"node_modules", "site-packages", "dist-packages", "gems"}

// A privateSearch finds the files and folders that not every user may read, those near the top first.
// It leaves programs alone, and the folders that PATH leads into.
type privateSearch struct {
	// queues has the folders yet to be read. A queue is emptied before the next is begun.
	queues   [][]subtree
	seen     map[string]bool
	programs func() []string
}

// A subtree is a folder, and the number of levels below it that are to be searched.
type subtree struct {
	dir    string
	levels int
}

func newPrivateSearch(path string, queues ...[]subtree) *privateSearch {
	return &privateSearch{queues: queues, seen: map[string]bool{}, programs: sync.OnceValue(func() []string { return programsOn(path) })}
}

// searchSystem starts with the folders that an administrator fills.
func searchSystem() *privateSearch {
	if os.Getuid() != 0 {
		return newPrivateSearch("")
	}
	var local []subtree
	for _, dir := range []string{"/opt", "/usr/local", "/usr/src"} {
		local = append(local, subtree{hostpath.Real(dir), allLevels})
	}
	return newPrivateSearch(os.Getenv("PATH"), local, []subtree{{"/usr", systemLevels}})
}

func (s *privateSearch) done() bool { return len(s.queues) == 0 }

// next reads folders until it has seen a number of entries, and returns guards for the private ones.
func (s *privateSearch) next(budget int) (guards []Guard) {
	for budget > 0 && !s.done() {
		if len(s.queues[0]) == 0 {
			s.queues = s.queues[1:]
			continue
		}
		dir, levels := s.queues[0][0].dir, s.queues[0][0].levels
		s.queues[0] = s.queues[0][1:]
		if s.seen[dir] {
			continue
		}
		s.seen[dir] = true
		entries, _ := os.ReadDir(dir) // what we cannot list, the guest cannot either
		budget -= len(entries)
		for _, e := range entries {
			path := filepath.Join(dir, e.Name())
			if e.Type() == fs.ModeSymlink || slices.Contains(libraryFolders, e.Name()) {
				continue
			}
			info, err := e.Info()
			switch {
			case err != nil: // such as a stale NFS mount, which can be neither read nor hidden
			case !isPublic(fs.FileInfoToDirEntry(info)):
				if !s.isProgram(path, info) {
					guards = append(guards, Guard{Path: path})
				}
			case e.IsDir() && levels > 1:
				s.queues[0] = append(s.queues[0], subtree{path, levels - 1})
			}
		}
	}
	return guards
}

func (s *privateSearch) isProgram(path string, info fs.FileInfo) bool {
	if info.IsDir() {
		return slices.ContainsFunc(s.programs(), func(program string) bool { return hostpath.Within(program, path) })
	}
	return info.Mode().IsRegular() && info.Mode()&0o100 != 0
}

// programsOn returns where the folders of a PATH, and the links in them, lead.
func programsOn(path string) (targets []string) {
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			continue
		}
		targets = append(targets, hostpath.Real(dir))
		entries, _ := os.ReadDir(dir) // PATH may name a folder that is missing
		for _, e := range entries {
			if e.Type() == fs.ModeSymlink {
				targets = append(targets, hostpath.Real(filepath.Join(dir, e.Name())))
			}
		}
	}
	return targets
}

// finishPrivateSearch goes on with the search while the guest runs. A file that cannot be hidden ends the guest.
func (g *namespaces) finishPrivateSearch(search *privateSearch, requested Spec) {
	for !search.done() {
		select {
		case <-g.done:
			return
		default:
		}
		g.guardOrClose(requested.exceptRequested(search.next(entriesBeforeStart)), requested.GuardFailed)
	}
}
