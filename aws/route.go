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
	// literalParams are the query parameters in the URI template, as NAME or NAME=VALUE.
	literalParams []string
	// The operation fails without its requiredParams and requiredHeaders.
	requiredParams, requiredHeaders []string
	optionalParams                  []string
}

const label, greedyLabel = "{}", "{+}"

func parseRoute(method, uri string, marks []string) route {
	path, query, _ := strings.Cut(uri, "?")
	r := route{
		method: method, segments: protocols.SplitPath(path),
		literalParams: strings.FieldsFunc(query, func(r rune) bool { return r == '&' }),
	}
	for i, segment := range r.segments {
		if strings.HasSuffix(segment, "+}") {
			r.segments[i] = greedyLabel
		} else if strings.HasPrefix(segment, "{") {
			r.segments[i] = label
		}
	}
	lists := map[byte]*[]string{'+': &r.requiredParams, '^': &r.requiredHeaders, '~': &r.optionalParams}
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
	return !slices.ContainsFunc(r.literalParams, func(p string) bool {
		name, value, _ := strings.Cut(p, "=")
		return !query.Has(name) || value != "" && !slices.Contains(query[name], value)
	})
}

// declares reports whether a parameter is the operation's own, as far as the table says.
func (r *route) declares(name string) bool {
	return slices.Contains(r.requiredParams, name) || slices.Contains(r.optionalParams, name) ||
		slices.ContainsFunc(r.literalParams, func(p string) bool { return p == name || strings.HasPrefix(p, name+"=") })
}

// An operationMatch is an operation that a request matches, with the values of the path's labels.
type operationMatch struct {
	*operation
	labels []string
	// These count the operation's required parameters and headers that the request has, and that it lacks.
	requiredPresent, requiredMissing int
}

// isMoreSpecificThan reports whether a server would surely prefer one route to another. It follows Smithy's specificity
// routing, and then takes the operation whose required members are there.
func (m operationMatch) isMoreSpecificThan(other operationMatch) bool {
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
	if slices.ContainsFunc(b.literalParams, func(p string) bool { return !slices.Contains(a.literalParams, p) }) {
		return false
	}
	return cmp.Or(len(a.literalParams)-len(b.literalParams), min(other.requiredMissing, 1)-min(m.requiredMissing, 1),
		m.requiredPresent-other.requiredPresent) > 0
}

// matchRoutes returns the operations that a method, path and query may be, which is one unless AWS's own routes overlap.
func (c *apiRequest) matchRoutes(segments []string, matches func(*route) bool) []operationMatch {
	var all []operationMatch
	for _, s := range c.services {
		for _, op := range s.operations().routed {
			r := &op.route
			if r.method != c.Method {
				continue
			}
			labels, ok := r.matchPath(segments)
			if !ok || !r.matchQuery(c.query) || !matches(r) {
				continue
			}
			m := operationMatch{operation: op, labels: labels}
			for _, name := range slices.Concat(r.requiredParams, r.requiredHeaders) {
				if c.param(name) != "" {
					m.requiredPresent++
				} else {
					m.requiredMissing++
				}
			}
			all = append(all, m)
		}
	}
	// A legacy route counts only where no current one matches: the service may have given it another meaning.
	if slices.ContainsFunc(all, func(m operationMatch) bool { return !m.isLegacyRoute }) {
		all = slices.DeleteFunc(all, func(m operationMatch) bool { return m.isLegacyRoute })
	}
	return slices.DeleteFunc(slices.Clone(all), func(m operationMatch) bool {
		return slices.ContainsFunc(all, func(other operationMatch) bool { return other.isMoreSpecificThan(m) })
	})
}
