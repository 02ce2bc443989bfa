package forge

import (
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// restParams are a REST request's parameters.
type restParams struct {
	// The server is sure to read the certain ones, and may read the possible ones.
	certain, possible url.Values
	unreadable        bool
}

const jsonType, formType = "application/json", "application/x-www-form-urlencoded"

// mediaType returns the body's type. Any parameter but a charset of UTF-8 stays in it, so that it equals
// no known type: Gitea looks for a type's name anywhere in the header.
func (c *apiRequest) mediaType() string {
	whole := strings.ToLower(strings.Join(c.Header["Content-Type"], ","))
	kind, parameter, _ := strings.Cut(whole, ";")
	if !slices.Contains([]string{"", "charset=utf-8", `charset="utf-8"`}, strings.TrimSpace(parameter)) {
		return whole
	}
	return strings.TrimSpace(kind)
}

// params reads the body as the forge does. GitHub takes it for JSON whatever its type, and only GitLab surely reads the query.
// Gitea has other names for a form's fields than for JSON's, and fills a form from the query too.
func (c *apiRequest) params() restParams {
	p := restParams{certain: url.Values{}, possible: c.query, unreadable: c.CheckBody() != nil || len(c.Header["Content-Type"]) > 1}
	kind := c.mediaType()
	doc, jsonErr := protocols.ParseJSON(c.Body)
	switch {
	case len(c.Body) == 0:
		p.unreadable = p.unreadable || c.flavour == gitea && c.Query != "" && kind != "" && kind != jsonType
	case jsonErr == nil && (c.flavour == github || kind == jsonType):
		for name, value := range doc.Fields() {
			if value.IsString() {
				p.certain.Add(name, value.Text())
			} else if !value.Absent() {
				p.certain.Add(name, string(value[:min(len(value), 64)]))
			}
		}
	case c.flavour == gitlab && kind == formType:
		form, err := url.ParseQuery(string(c.Body))
		p.certain = form
		p.unreadable = p.unreadable || err != nil
	default:
		p.unreadable = true
	}
	if c.flavour == gitlab {
		for name, values := range c.query {
			p.certain[name] = append(p.certain[name], values...)
		}
		p.possible = nil
	}
	return p
}

// all returns the values of a name in any letter case, and whether all are under that very name.
func (p restParams) all(name string) (values []string, exact bool) {
	exact = true
	for _, source := range []url.Values{p.certain, p.possible} {
		for given, list := range source {
			if base, _, _ := strings.Cut(given, "["); strings.EqualFold(base, name) {
				values = append(values, list...)
				exact = exact && given == name
			}
		}
	}
	return values, exact
}

// firstGiven returns the values of some names, up to the first name that is given, and whether the server is sure to use one of
// them.
func (p restParams) firstGiven(names []string) (values []string, sure bool) {
	for _, name := range names {
		given, exact := p.all(name)
		isEmpty := func(v string) bool { return strings.TrimSpace(v) == "" }
		values = append(values, slices.DeleteFunc(slices.Clone(given), isEmpty)...)
		if !exact || p.unreadable || len(values) > 100 {
			break
		}
		if p.certain.Has(name) && !slices.ContainsFunc(given, isEmpty) {
			return values, true
		}
	}
	return values[:min(len(values), 100)], false
}

// firstTrueCondition returns the parameter in the first condition of an "if" annotation that may hold, or "".
func (p restParams) firstTrueCondition(conditions []string) string {
	for _, condition := range conditions {
		name, exceptions, hasExceptions := strings.Cut(condition, "!")
		harmless := []string{"false", "0"}
		if hasExceptions {
			harmless = strings.Fields(exceptions)
		}
		values, _ := p.all(name)
		if p.unreadable || slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(harmless, v) }) {
			return name
		}
	}
	return ""
}

func (p restParams) anyValue(test func(string) bool) bool {
	for _, values := range p.certain {
		if slices.ContainsFunc(values, test) {
			return true
		}
	}
	return p.unreadable
}
