package postgres

import (
	"fmt"
	"strings"
)

// quoteText returns a literal that is all ASCII, and reads the same whatever the session's settings are.
func quoteText(text string) string {
	quoted := []byte("E'")
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + "'"
}

func quoteName(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// unquoteName reads a name as the server does, which folds only ASCII letters.
func unquoteName(name string) string {
	if len(name) >= 2 && name[0] == '"' {
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}

// sameName returns a condition that a column of the catalogs holds a name, and that can use the column's index.
func sameName(column, name string) string {
	return fmt.Sprintf("%s = convert_from(decode('%x', 'hex'), 'UTF8')::name", column, name)
}
