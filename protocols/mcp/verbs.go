package mcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"verbot/protocols"
)

// A method's verb has a slash, except for initialize and ping, and a tool's verb never has. So the two cannot be confused.
const (
	callTool  = "tools/call"
	listTools = "tools/list"

	// These verbs are verbot's own, for what has no method.
	sessionVerbPrefix = "session/"
	verbListen        = sessionVerbPrefix + "listen"
	verbClose         = sessionVerbPrefix + "close"
	verbRespond       = sessionVerbPrefix + "respond"

	toolPrefix    = "tool:"
	maxNameLength = 256
)

type methodInfo struct {
	effect protocols.Effect
	// handshake marks what a client needs in order to do anything at all.
	handshake bool
}

var (
	handshake = methodInfo{effect: protocols.Read, handshake: true}
	read      = methodInfo{effect: protocols.Read}
	write     = methodInfo{effect: protocols.Write}

	methods = map[string]methodInfo{
		"initialize": handshake, "server/discover": handshake, "ping": handshake, "logging/setLevel": handshake,
		"subscriptions/listen":      handshake,
		"notifications/initialized": handshake, "notifications/cancelled": handshake, "notifications/progress": handshake,
		"notifications/roots/list_changed": handshake, "notifications/tasks/status": handshake,
		verbListen: handshake, verbClose: handshake, verbRespond: handshake,
		listTools: handshake, callTool: {},
		"resources/list": read, "resources/templates/list": read, "resources/read": read, "resources/subscribe": read,
		"resources/unsubscribe": read,
		"prompts/list":          read, "prompts/get": read, "completion/complete": read,
		"tasks/list": read, "tasks/get": read, "tasks/result": read, "tasks/update": write, "tasks/cancel": write,
	}

	// keywords mean something else in a rule's list.
	keywords = []string{"read", "write", "destructive", "secret", "unknown", "read-only", "block-destructive", "ask-before-write"}
)

func methodNames() []string { return slices.Sorted(maps.Keys(methods)) }

// handshakeVerbs leaves out initialize and ping, since in a deny or an ask a name without a slash is a tool's.
func handshakeVerbs() []string {
	return slices.DeleteFunc(methodNames(), func(name string) bool { return !methods[name].handshake || !strings.Contains(name, "/") })
}

func isMethod(name string) bool {
	for known := range methods {
		if strings.EqualFold(known, name) {
			return true
		}
	}
	return false
}

// isUnambiguousName reports whether no server would trim, truncate or repair a name into a different one.
func isUnambiguousName(name string) bool {
	return name != "" && len(name) <= maxNameLength && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) })
}

// escape percent-encodes the characters that could mean something in a rule, except those in keep.
func escape(name, keep string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("_.-"+keep, c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

func toolVerb(name string) string { return prefixIfMethod(escape(name, "")) }

func prefixIfMethod(verb string) string {
	if isMethod(verb) {
		return toolPrefix + verb
	}
	return verb
}

// unknownMethodVerb returns the verb of a method that is not in the table, or "" if a lenient server could take it for one that is.
func unknownMethodVerb(method string) string {
	switch {
	case !isUnambiguousName(method) || isMethod(method):
		return ""
	case strings.Contains(method, "/"):
		return escape(method, "/")
	}
	return "method/" + escape(method, "")
}

// synonym returns another glob of verbs that an item of a rule's list stands for, or "". It lets a rule give a tool's
// name as the server spells it, with "tool:" before one that reads like a method.
func synonym(item string, allows bool) (glob string) {
	family, _, hasSlash := strings.Cut(strings.ToLower(item), "/")
	name, isTool := strings.CutPrefix(item, toolPrefix)
	switch {
	case isTool:
		glob = prefixIfMethod(escape(name, "*%"))
	case allows && (strings.EqualFold(item, callTool) || strings.EqualFold(item, "tools/*")):
		glob = "*" // deny and ask already cover the tools, whose EquivalentVerb is tools/call
	case hasSlash && mayBeMethods(family):
		return ""
	case allows:
		glob = escape(item, "*%")
	default:
		glob = prefixIfMethod(escape(item, "*%")) // the method ping cannot be restricted, so a tool is meant
	}
	if glob == item {
		return ""
	}
	return glob
}

// mayBeMethods reports whether a glob of what precedes a slash may match the verb of a method.
func mayBeMethods(family string) bool {
	return family == "method" || strings.Contains(family, "*") ||
		slices.ContainsFunc(methodNames(), func(m string) bool { return strings.HasPrefix(m, family+"/") })
}
