package learn

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// manySiblings is how many names in one position become a glob.
	manySiblings = 4
	// manyBelow is how many patterns below one folder become that folder.
	manyBelow = 9
)

// generalise widens, in place, the tails of resources that share a stem, as a person would write them.
func generalise(shapes []*resourceParts) {
	depth := 0
	for _, s := range shapes {
		depth = max(depth, len(s.tail))
		for i, segment := range s.tail {
			s.tail[i] = withoutGenerated(segment)
		}
	}
	for at := depth - 1; at >= 0; at-- {
		joinSiblings(shapes, at)
	}
	for at := depth - 1; at >= 0; at-- {
		joinBelow(shapes, at)
	}
}

// generated matches a name that will be another next time, and captures what stays: a number, a UUID, a
// hash, or the suffixes that Kubernetes makes, which have no vowels.
var generated = sync.OnceValue(func() *regexp.Regexp {
	const suffix = `[bcdfghjklmnpqrstvwxz24-9]`
	return regexp.MustCompile(`^(|.*?[-_.:])(\d+|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|[0-9a-f]{12,}|(?:` +
		suffix + `{8,10}-)?` + suffix + `{5})((?:\.[a-z]+)*)$`)
})

func withoutGenerated(name string) string {
	m := generated().FindStringSubmatch(name)
	if m == nil || strings.Contains(name, "*") {
		return name
	}
	prefix := m[1]
	id := m[2]
	extension := m[3]
	digits := 0
	for _, r := range id {
		if '0' <= r && r <= '9' {
			digits++
		}
	}
	switch {
	case digits == 0, prefix == "" && len(id) == 5 && digits < 5: // a word
		return name
	case digits == len(id) && prefix != "" && len(id) < 5: // as in db-0 and v1.2, which a person chose
		return name
	}
	return prefix + "*" + extension
}

// joinSiblings puts one glob for the names at a position, among resources that differ nowhere else.
func joinSiblings(shapes []*resourceParts, at int) {
	families := map[string][]*resourceParts{}
	for _, s := range shapes {
		if at < len(s.tail) && s.tail[at] != "**" {
			others := strings.Join(slices.Replace(slices.Clone(s.tail), at, at+1, ""), "/")
			families[others] = append(families[others], s)
		}
	}
	for _, family := range families {
		var names []string
		for _, s := range family {
			names = append(names, s.tail[at])
		}
		slices.Sort(names)
		names = slices.Compact(names)
		if len(names) >= manySiblings {
			glob := globOf(names)
			for _, s := range family {
				s.tail[at] = glob
			}
		}
	}
}

// globOf returns a glob of sorted names that keeps the words that they all start with, and the extension that they all have.
func globOf(names []string) string {
	prefix, _, _ := strings.Cut(names[0], "*")
	for prefix != "" && (!strings.HasPrefix(names[len(names)-1], prefix) || !strings.ContainsAny(prefix[len(prefix)-1:], "-_.:")) {
		prefix = prefix[:len(prefix)-1]
	}
	extension := ""
	dot := strings.LastIndexByte(names[0], '.')
	if dot >= 0 && !strings.ContainsAny(names[0][dot:], "*0123456789") {
		extension = names[0][dot:]
	}
	if slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name[len(prefix):], extension) }) {
		extension = ""
	}
	return prefix + "*" + extension
}

// joinBelow puts "**" at a position, where many resources share all that precedes it.
func joinBelow(shapes []*resourceParts, at int) {
	folders := map[string]map[string]bool{}
	for _, s := range shapes {
		if at < len(s.tail) {
			folder := s.below(at).String()
			if folders[folder] == nil {
				folders[folder] = map[string]bool{}
			}
			folders[folder][s.String()] = true
		}
	}
	for _, s := range shapes {
		if at < len(s.tail) && len(folders[s.below(at).String()]) >= manyBelow {
			*s = s.below(at)
		}
	}
}
