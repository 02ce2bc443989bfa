package aws

import (
	"slices"
	"strings"
)

// classifyPartiQL classifies a statement of DynamoDB's dialect, which has one verb and one table, and no function that writes.
func classifyPartiQL(statement string) bodyAction {
	unknown := bodyAction{note: "its statement is not a plain SELECT, INSERT, UPDATE or DELETE"}
	words, ok := tokenizePartiQL(statement)
	if n := len(words); n > 0 && words[n-1] == ";" {
		words = words[:n-1]
	}
	if !ok || len(words) == 0 || slices.Contains(words, ";") {
		return unknown
	}
	keywords := make([]string, len(words))
	for i, w := range words {
		if i == 0 || words[i-1] != "." { // else it is an attribute
			keywords[i] = strings.ToUpper(w)
		}
	}
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(keywords[1:], func(k string) bool { return slices.Contains(wanted, k) })
	}
	var p bodyAction
	before := "FROM"
	switch keywords[0] {
	case "SELECT", "EXISTS":
		p = itemRequests["get"]
		if has("INSERT", "UPDATE", "DELETE", "INTO", "SET", "REMOVE") {
			return unknown
		}
	case "INSERT":
		p, before = itemRequests["put"], "INTO"
	case "UPDATE":
		p, before = itemRequests["update"], "UPDATE"
	case "DELETE":
		p = itemRequests["delete"]
	default:
		return unknown
	}
	at := slices.Index(keywords, before) + 1
	if at == 0 || at == len(words) || keywords[0] != "DELETE" && has("DELETE") || slices.Contains(keywords[at:], "FROM") {
		return unknown
	}
	p.name = strings.Trim(words[at], `"`)
	return p
}

// tokenizePartiQL returns words, quoted names and punctuation. A string stands as "'". It gives up on what parsers
// could end in different places: Ion literals, nested comments and odd line breaks.
func tokenizePartiQL(s string) (words []string, ok bool) {
	isWord := func(r rune) bool {
		return r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
	}
	for s = strings.TrimLeft(s, " \t\r\n"); s != ""; s = strings.TrimLeft(s, " \t\r\n") {
		var inner string
		n := len(s) - len(strings.TrimLeftFunc(s, isWord))
		switch {
		case n > 0:
			words = append(words, s[:n])
			s = s[n:]
		case s[0] == '\'' || s[0] == '"': // a doubled quote reads as two adjacent strings, which end at the same place
			quote := s[:1]
			inner, s, ok = strings.Cut(s[1:], quote)
			if !ok {
				return nil, false
			}
			if quote == "'" {
				inner = ""
			}
			words = append(words, quote+inner)
		case strings.HasPrefix(s, "/*"):
			inner, s, ok = strings.Cut(s[2:], "*/")
			if !ok || strings.Contains(inner, "/*") {
				return nil, false
			}
		case strings.HasPrefix(s, "--"):
			inner, s, _ = strings.Cut(s, "\n")
			if strings.ContainsFunc(strings.TrimSuffix(inner, "\r"), func(r rune) bool { return r < ' ' && r != '\t' || r > '~' }) {
				return nil, false
			}
		case s[0] == '`' || s[0] < ' ' || s[0] > '~':
			return nil, false
		default:
			words = append(words, s[:1])
			s = s[1:]
		}
	}
	return words, true
}
