package registry

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A PathKey is a key that is a segment of a registry's URL.
type PathKey struct {
	// Before is the path up to the key, and After is as much of the rest as all of the registry's URLs share.
	// Each starts and ends with a slash.
	Before, Value, After string
}

const (
	minKeyLength = 8
	// minRandomKeyLength is the length from which a run of letters and digits is taken for a key wherever it stands.
	minRandomKeyLength = 20
)

// FindPathKey returns the key in a registry's URL, if it seems to have one.
func FindPathKey(u *url.URL) (PathKey, bool) {
	segments := strings.Split(strings.Trim(u.EscapedPath(), "/"), "/")
	// Cloudsmith and Gemfury have /KEY/OWNER. Their URLs without a key start with a word, or are the owner alone.
	startsWithKey := u.Hostname() == "dl.cloudsmith.io" || strings.HasSuffix(u.Hostname(), ".fury.io")
	if startsWithKey && len(segments) > 1 && len(segments[0]) >= minKeyLength {
		return PathKey{"/", segments[0], "/" + segments[1] + "/"}, true
	}
	for i, segment := range segments {
		// As in Anaconda's /t/KEY, MyGet's /auth/KEY and packagecloud's /priv/KEY.
		isAnnounced := i > 0 && slices.Contains([]string{"t", "auth", "priv", "token", "key"}, segments[i-1]) &&
			len(segment) >= 2*minKeyLength && strings.ContainsFunc(segment, unicode.IsDigit)
		if isAnnounced || looksRandom(segment) {
			return PathKey{strings.Join(slices.Concat([]string{""}, segments[:i], []string{""}), "/"), segment, "/"}, true
		}
	}
	return PathKey{}, false
}

// looksRandom passes over names and UUIDs, such as the ids of Azure's feeds, whose runs are shorter.
func looksRandom(segment string) bool {
	runs := strings.FieldsFunc(segment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(runs, func(run string) bool {
		numbers := strings.FieldsFunc(run, unicode.IsLetter)
		return len(run) >= minRandomKeyLength && len(numbers) >= 2
	})
}

// ReplaceKey puts a word in a key's place wherever the settings have it.
func (s *Settings) ReplaceKey(key PathKey, word string) {
	segment := regexp.MustCompile(`/` + regexp.QuoteMeta(key.Value) + `($|[^\w.~%-])`)
	replace := func(text string) string { return segment.ReplaceAllString(text, "/"+word+"${1}") }
	for i := range s.URLs {
		s.URLs[i] = replace(s.URLs[i])
	}
	for i := range s.Env {
		s.Env[i] = replace(s.Env[i])
	}
	for name, content := range s.Files {
		s.Files[name] = replace(content)
	}
}
