package statement

import (
	"slices"
	"strings"
	"sync"
	"unsafe"

	"verbot/sql"
)

const (
	// MaxCachedText is the length of the longest text whose statements are cached.
	MaxCachedText = 8 << 10
	// generationBytes is about how many bytes a cache takes in before it drops what has not been used since it last did.
	generationBytes = 2 << 20
)

// A cache keeps parsed statements by their text. Where no literal's value has affected the result, the key is the text's shape,
// which is the text without its literals.
type cache struct {
	mu           sync.Mutex
	newer, older map[string][]Statement
	size         int // of newer
}

var parseCache cache

func (c *cache) read(text string) []Statement {
	if len(text) > MaxCachedText || strings.Contains(text, "\x00") { // which could pass for a shape
		statements, _ := parse(text, nil)
		return statements
	}
	shape, literals, shaped := shapeOf(text, make([]byte, 0, 512), make([]span, 0, 16))
	if shaped {
		if statements, known := c.get(shape); known {
			return statements
		}
	}
	if statements, known := c.get([]byte(text)); known {
		return statements
	}
	statements, unused := parse(text, nil)
	key := strings.Clone(text)
	// The scanner has to agree on where the literals are, and neither the grammar nor the walker may have used one.
	// Where there are several statements, their ends depend on the literals' lengths.
	if shaped && len(statements) <= 1 && slices.Equal(literals, unused) {
		key = string(shape)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(key, statements)
	return statements
}

func (c *cache) get(key []byte) (statements []Statement, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	statements, known = c.newer[string(key)]
	if known {
		return statements, true
	}
	statements, known = c.older[string(key)]
	if known {
		c.put(string(key), statements)
	}
	return statements, known
}

func (c *cache) put(key string, statements []Statement) {
	if c.newer == nil || c.size > generationBytes {
		c.older, c.newer, c.size = c.newer, map[string][]Statement{}, 0
	}
	c.newer[key] = statements
	c.size += 64 + 2*len(key) // the names and notes in a statement come from its text
	for _, s := range statements {
		c.size += int(unsafe.Sizeof(s)) + len(s.Text) + (cap(s.Uses)+cap(s.Calls)+cap(s.ConditionalUses))*2*int(unsafe.Sizeof(sql.Use{}))
	}
}
