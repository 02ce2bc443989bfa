package audit

import (
	"slices"
	"strings"
	"unicode"

	"verbot/firewall"
	"verbot/protocols"
)

// A denyRule is a rule that is being put together from flagged rows.
type denyRule struct {
	flag               Flag
	protocol, host, on string
	verbs              []string
}

type denyRules []*denyRule

func (all *denyRules) add(to protocols.Endpoint, row Row, on string) {
	next := &denyRule{flag: row.Flag, protocol: row.Protocol, host: to.RuleHost()}
	// A server has chosen the name, and must not be able to end the word or the line.
	next.on = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) || unicode.IsSpace(r) || strings.ContainsRune(`"'\#,`, r) {
			return '*'
		}
		return r
	}, on)
	i := slices.IndexFunc(*all, func(c *denyRule) bool {
		return c.flag == next.flag && c.protocol == next.protocol && c.host == next.host && c.on == next.on
	})
	if i < 0 {
		i, *all = len(*all), append(*all, next)
	}
	if c := (*all)[i]; !slices.Contains(c.verbs, row.Verb) {
		c.verbs = append(c.verbs, row.Verb)
	}
}

func (all denyRules) lines() (lines []DenyLine) {
	for _, flag := range []Flag{Unused, Unsure} {
		for _, c := range all {
			// A deny that an earlier one hides would be an error.
			verbs := slices.DeleteFunc(slices.Clone(c.verbs), func(verb string) bool {
				return slices.ContainsFunc(all, func(other *denyRule) bool { return other != c && other.hides(c, verb) })
			})
			if c.flag != flag || len(verbs) == 0 {
				continue
			}
			line := "deny " + c.protocol + " " + c.host + " " + strings.Join(verbs, ",")
			if c.on != "" {
				line += " on " + c.on
			}
			lines = append(lines, DenyLine{flag, line})
		}
	}
	return lines
}

// hides reports whether a rule refuses all that another does with a verb.
func (c *denyRule) hides(other *denyRule, verb string) bool {
	// The other's "**" is made two segments, so that a single "*" does not pass for it.
	wider := c.on == "" || other.on != "" && firewall.NewPattern(c.on).Matches(strings.ReplaceAll(other.on, "**", "**/**"))
	return c.protocol == other.protocol && c.host == other.host && wider && slices.Contains(c.verbs, verb) &&
		(c.flag == Unused || other.flag == Unsure)
}
