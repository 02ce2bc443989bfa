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

// A commitGraph holds the commits of a repository that have been read. Each is stored under the hash of its own content, so the
// sender cannot lie about its parents.
type commitGraph struct {
	newHash func() hash.Hash
	commits map[objectID]*commit
	// pendingDeltas are deltas whose base has not been seen, and which may turn out to be commits.
	pendingDeltas map[objectID][]*packEntry
	// pendingBases are the keys of pendingDeltas, in the order of the pack, which has its commits first.
	pendingBases []objectID
	// size is about how much memory all of this takes.
	size int
	// limit bounds both size and steps. steps counts the commits visited by all searches, which a push of many refs could make
	// huge.
	limit, steps int
}

type commit struct {
	parents []objectID
	entry   *packEntry
}

func newCommitGraph(p *push, limit int) *commitGraph {
	g := &commitGraph{newHash: sha1.New, limit: limit, commits: map[objectID]*commit{}, pendingDeltas: map[objectID][]*packEntry{}}
	if len(p.updates[0].old) == 2*sha256.Size {
		g.newHash = sha256.New
	}
	return g
}

// maxNextCommitSize returns the size of the largest commit that can still be added.
func (g *commitGraph) maxNextCommitSize() int { return max(min(maxCommitSize, g.limit-g.size), 0) }

// addCommit records an entry that has turned out to be a commit, and returns its id.
func (g *commitGraph) addCommit(e *packEntry) objectID {
	sum := g.newHash()
	fmt.Fprintf(sum, "commit %d\x00%s", len(e.data), e.data)
	name := objectID(hex.EncodeToString(sum.Sum(nil)))
	c := &commit{entry: e}
	// As in git, the parent lines directly follow the tree line. A "parent" line further down does not count.
	field := func(text []byte, key string) (objectID, []byte, bool) {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		value, found := bytes.CutPrefix(line, []byte(key))
		parsed, valid := parseObjectID(string(value[:min(len(value), 65)]))
		return parsed, rest, found && valid && len(parsed) == len(name)
	}
	_, rest, ok := field(e.data, "tree ")
	for ok {
		var parent objectID
		parent, rest, ok = field(rest, "parent ")
		if ok {
			c.parents = append(c.parents, parent)
		}
	}
	g.commits[name] = c
	return name
}

// findAncestor reports whether an update's old commit is an ancestor of its new one. If not, it returns the ancestors that are
// missing from the graph.
func (g *commitGraph) findAncestor(u refUpdate) (found bool, frontier []objectID) {
	seen := map[objectID]bool{u.new: true}
	for queue := []objectID{u.new}; len(queue) > 0; queue = queue[1:] {
		c := g.commits[queue[0]]
		switch {
		case queue[0] == u.old:
			return true, nil
		case g.steps > g.limit:
			return false, nil
		case c == nil:
			frontier = append(frontier, queue[0])
			continue
		}
		g.steps += 1 + len(c.parents)
		for _, parent := range c.parents {
			if !seen[parent] {
				seen[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	return false, frontier
}

func (g *commitGraph) isFastForward(u refUpdate) bool {
	found, _ := g.findAncestor(u)
	return found
}

func (g *commitGraph) areFastForwards(updates []refUpdate) bool {
	return !slices.ContainsFunc(updates, func(u refUpdate) bool { return u.needsAncestry() && !g.isFastForward(u) })
}
