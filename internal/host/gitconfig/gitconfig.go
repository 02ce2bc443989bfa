// Package gitconfig writes git's configuration files.
package gitconfig

import (
	"fmt"
	"strings"
)

// Logins is the file in a guest's home that holds the settings for the policy's git credentials. The guest's system-wide
// configuration includes it.
const Logins = ".verbot/gitconfig"

// Format writes git settings, each a key and its value.
func Format(values [][2]string) []byte {
	var out []byte
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, kv := range values {
		dot := strings.LastIndexByte(kv[0], '.')
		section, subsection, nested := strings.Cut(kv[0][:dot], ".")
		if nested {
			section += ` "` + escape(subsection) + `"`
		}
		out = fmt.Appendf(out, "[%s]\n\t%s = \"%s\"\n", section, kv[0][dot+1:], escape(kv[1]))
	}
	return out
}
