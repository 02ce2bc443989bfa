package trace

import (
	"iter"
	"maps"
	"slices"
)

// maxOpen is more intents than a workspace can have under way.
const maxOpen = 1 << 16

// resolveIntents leaves out each intent whose outcome follows. The others come last, as requests that have no status:
// they are under way, or verbot was killed before it could say how they ended.
func resolveIntents(records iter.Seq2[*Record, error]) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		open := map[string]*Record{}
		flush := func() bool {
			defer clear(open)
			for _, r := range slices.SortedFunc(maps.Values(open), func(a, b *Record) int { return a.Time.Compare(b.Time) }) {
				r.Kind, r.Message = Request, "how it ended is not recorded"
				if r.Method == "" {
					r.Kind = Firewall
				}
				if !yield(r, nil) {
					return false
				}
			}
			return true
		}
		for r, err := range records {
			if err == nil && r.Kind == Intent {
				open[r.ID] = r
				if len(open) == maxOpen && !flush() {
					return
				}
				continue
			}
			if err == nil {
				delete(open, r.ID)
			} else if _, skipped := err.(*LineError); !skipped && !flush() { //nolint:errorlint // it is never wrapped
				return
			}
			if !yield(r, err) {
				return
			}
		}
		flush()
	}
}
