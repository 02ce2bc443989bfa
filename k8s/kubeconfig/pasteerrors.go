package kubeconfig

import (
	"fmt"
	"regexp"
	"strings"
)

// pasteErrors are the ways in which editors, chats and web pages damage YAML. kubectl reads the same file, so verbot reports
// them and does not work around them. A fatal one can leave a file that parses, with a setting missing.
var pasteErrors = []struct {
	pattern, cause string
	fatal          bool
}{
	{`^[ -]*\x{a0}|^[ -]*[\w-]+:\x{a0}`, "a no-break space; type a plain space in its place", true},
	{`^ *\t[ \t]*[\w-]`, "a tab in its indentation; YAML takes only spaces there", false},
	{`^[^#]*[“”‘’]`, `curly quotes; type straight ones (") in their place`, false},
	{"^```", "a Markdown fence; take it out", false},
}

// findPasteError describes the first of them in some files, without quoting the files.
func findPasteError(files []string) (hint string, fatal bool) {
	for _, s := range pasteErrors {
		pattern := regexp.MustCompile(s.pattern)
		for _, path := range files {
			content, _ := readText(path) // the loader reports on a file that cannot be read
			for i, line := range strings.Split(string(content), "\n") {
				if strings.ContainsAny(line, "\u00a0\t“”‘’`") && pattern.MatchString(line) {
					return fmt.Sprintf("line %d of %s has %s", i+1, path, s.cause), s.fatal
				}
			}
		}
	}
	return "", false
}
