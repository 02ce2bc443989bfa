package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
)

// A history is the commits that have been seen of a repository. Each is known by the hash of its own text,
// so whoever sends one cannot lie about its parents.
type history struct {
	newHash func() hash.Hash
	commits map[id]*commit
	// waiting are deltas whose base has not been seen, and which may turn out to be commits.
	waiting map[id][]*entry
	// bases are the keys of waiting, in the order of the pack, which has its commits first.
	bases []id
	// size is about how much memory all of this takes.
	size int
	// limit bounds size, and also steps: the commits that walks have visited, which many refs could make vast.
	limit, steps int
}

type commit struct {
	parents []id
	entry   *entry
}

func newHistory(p *push, limit int) *history {
	h := &history{newHash: sha1.New, limit: limit, commits: map[id]*commit{}, waiting: map[id][]*entry{}}
	if len(p.updates[0].old) == 2*sha256.Size {
		h.newHash = sha256.New
	}
	return h
}

// room returns the size of the largest commit that can still be added.
func (h *history) room() int { return max(min(maxCommit, h.limit-h.size), 0) }

// add notes an entry that has turned out to be a commit, and returns its id.
func (h *history) add(e *entry) id {
	sum := h.newHash()
	fmt.Fprintf(sum, "commit %d\x00%s", len(e.data), e.data)
	name, c := id(hex.EncodeToString(sum.Sum(nil))), &commit{entry: e}
	// As git reads a commit: its parents follow its tree at once, and a later line that says so names none.
	field := func(text []byte, key string) (id, []byte, bool) {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		value, found := bytes.CutPrefix(line, []byte(key))
		parsed, valid := parseID(string(value[:min(len(value), 65)]))
		return parsed, rest, found && valid && len(parsed) == len(name)
	}
	_, rest, ok := field(e.data, "tree ")
	for ok {
		var parent id
		parent, rest, ok = field(rest, "parent ")
		if ok {
			c.parents = append(c.parents, parent)
		}
	}
	h.commits[name] = c
	return name
}

// walk reports whether an update's old commit is among the ancestors of its new one. If not, it returns
// the ancestors at which the history ends.
func (h *history) walk(u refUpdate) (found bool, frontier []id) {
	seen := map[id]bool{u.next: true}
	for queue := []id{u.next}; len(queue) > 0; queue = queue[1:] {
		c := h.commits[queue[0]]
		switch {
		case queue[0] == u.old:
			return true, nil
		case h.steps > h.limit:
			return false, nil
		case c == nil:
			frontier = append(frontier, queue[0])
			continue
		}
		h.steps += 1 + len(c.parents)
		for _, parent := range c.parents {
			if !seen[parent] {
				seen[parent], queue = true, append(queue, parent)
			}
		}
	}
	return false, frontier
}

func (h *history) proves(u refUpdate) bool {
	found, _ := h.walk(u)
	return found
}

func (h *history) provesAll(updates []refUpdate) bool {
	return !slices.ContainsFunc(updates, func(u refUpdate) bool { return u.needsAncestry() && !h.proves(u) })
}
