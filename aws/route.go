package aws

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A route is how a REST operation looks on the wire.
type route struct {
	method   string
	segments []string // a label is "{}", and one that spans segments "{+}"
	// fixed are the URI's own parameters, as NAME or NAME=VALUE.
	fixed []string
	// needs are the other parameters, and headers the headers, without which the operation fails.
	needs, headers []string
	takes          []string
}

const label, greedyLabel = "{}", "{+}"

func parseRoute(method, uri string, marks []string) route {
	path, query, _ := strings.Cut(uri, "?")
	r := route{method: method, segments: protocols.SplitPath(path), fixed: strings.FieldsFunc(query, func(r rune) bool { return r == '&' })}
	for i, segment := range r.segments {
		if strings.HasSuffix(segment, "+}") {
			r.segments[i] = greedyLabel
		} else if strings.HasPrefix(segment, "{") {
			r.segments[i] = label
		}
	}
	lists := map[byte]*[]string{'+': &r.needs, '^': &r.headers, '~': &r.takes}
	for _, mark := range marks {
		*lists[mark[0]] = append(*lists[mark[0]], mark[1:])
	}
	return r
}

// matchPath returns the values of the labels, as on the wire.
func (r *route) matchPath(segments []string) (labels []string, ok bool) {
	for i, want := range r.segments {
		taken := 1
		if want == greedyLabel {
			taken = len(segments) - (len(r.segments) - i - 1)
		}
		if taken < 1 || taken > len(segments) || segments[0] == "" {
			return nil, false
		}
		if want == label || want == greedyLabel {
			labels = append(labels, strings.Join(segments[:taken], "/"))
		} else if want != segments[0] {
			return nil, false
		}
		segments = segments[taken:]
	}
	return labels, len(segments) == 0
}

func (r *route) matchQuery(query url.Values) bool {
	return !slices.ContainsFunc(r.fixed, func(p string) bool {
		name, value, _ := strings.Cut(p, "=")
		return !query.Has(name) || value != "" && !slices.Contains(query[name], value)
	})
}

// declares reports whether a parameter is the operation's own, as far as the table says.
func (r *route) declares(name string) bool {
	return slices.Contains(r.needs, name) || slices.Contains(r.takes, name) ||
		slices.ContainsFunc(r.fixed, func(p string) bool { return p == name || strings.HasPrefix(p, name+"=") })
}

// A match is an operation that a request fits.
type match struct {
	*operation
	labels []string
	// met and unmet count the parameters and headers that the operation needs.
	met, unmet int
}

// beats reports whether a server would surely prefer one route to another. It follows Smithy's specificity
// routing, and then takes the operation whose required members are there.
func (m match) beats(other match) bool {
	vagueness := map[string]int{label: 1, greedyLabel: 2}
	a, b := &m.route, &other.route
	for i := range min(len(a.segments), len(b.segments)) {
		if d := vagueness[a.segments[i]] - vagueness[b.segments[i]]; d != 0 {
			return d < 0
		}
	}
	if len(a.segments) != len(b.segments) {
		return len(a.segments) > len(b.segments)
	}
	if slices.ContainsFunc(b.fixed, func(p string) bool { return !slices.Contains(a.fixed, p) }) {
		return false
	}
	return cmp.Or(len(a.fixed)-len(b.fixed), min(other.unmet, 1)-min(m.unmet, 1), m.met-other.met) > 0
}

// routed returns the operations that a method, path and query may be, which is one unless AWS's own routes overlap.
func (c *call) routed(segments []string, fits func(*route) bool) []match {
	var all []match
	for _, s := range c.services {
		for _, op := range s.operations().routed {
			r := &op.route
			if r.method != c.Method {
				continue
			}
			labels, ok := r.matchPath(segments)
			if !ok || !r.matchQuery(c.query) || !fits(r) {
				continue
			}
			m := match{operation: op, labels: labels}
			for _, name := range slices.Concat(r.needs, r.headers) {
				if c.param(name) != "" {
					m.met++
				} else {
					m.unmet++
				}
			}
			all = append(all, m)
		}
	}
	// A former route counts only where no current one fits: the service may have given it another meaning.
	if slices.ContainsFunc(all, func(m match) bool { return !m.former }) {
		all = slices.DeleteFunc(all, func(m match) bool { return m.former })
	}
	return slices.DeleteFunc(slices.Clone(all), func(m match) bool {
		return slices.ContainsFunc(all, func(other match) bool { return other.beats(m) })
	})
}
