package forge

import (
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// params are a REST request's parameters.
type params struct {
	// sure are those that the server reads, and stray those that it may.
	sure, stray url.Values
	unreadable  bool
}

const jsonType, formType = "application/json", "application/x-www-form-urlencoded"

// mediaType returns the body's type. Any parameter but a charset of UTF-8 stays in it, so that it equals
// no known type: Gitea looks for a type's name anywhere in the header.
func (c *call) mediaType() string {
	whole := strings.ToLower(strings.Join(c.Header["Content-Type"], ","))
	kind, parameter, _ := strings.Cut(whole, ";")
	if !slices.Contains([]string{"", "charset=utf-8", `charset="utf-8"`}, strings.TrimSpace(parameter)) {
		return whole
	}
	return strings.TrimSpace(kind)
}

// params reads the body as the forge does. GitHub takes it for JSON whatever its type, and only GitLab surely reads the query.
// Gitea has other names for a form's fields than for JSON's, and fills a form from the query too.
func (c *call) params() params {
	p := params{sure: url.Values{}, stray: c.query, unreadable: c.CheckBody() != nil || len(c.Header["Content-Type"]) > 1}
	kind := c.mediaType()
	doc, notJSON := protocols.ParseJSON(c.Body)
	switch {
	case len(c.Body) == 0:
		p.unreadable = p.unreadable || c.flavour == gitea && c.Query != "" && kind != "" && kind != jsonType
	case notJSON == nil && (c.flavour == github || kind == jsonType):
		for name, value := range doc.Fields() {
			if value.IsString() {
				p.sure.Add(name, value.Text())
			} else if !value.Absent() {
				p.sure.Add(name, string(value[:min(len(value), 64)]))
			}
		}
	case c.flavour == gitlab && kind == formType:
		form, err := url.ParseQuery(string(c.Body))
		p.sure, p.unreadable = form, p.unreadable || err != nil
	default:
		p.unreadable = true
	}
	if c.flavour == gitlab {
		for name, values := range c.query {
			p.sure[name] = append(p.sure[name], values...)
		}
		p.stray = nil
	}
	return p
}

// all returns the values of a name in any letter case, and whether all are under that very name.
func (p params) all(name string) (values []string, exact bool) {
	exact = true
	for _, source := range []url.Values{p.sure, p.stray} {
		for given, list := range source {
			if base, _, _ := strings.Cut(given, "["); strings.EqualFold(base, name) {
				values, exact = append(values, list...), exact && given == name
			}
		}
	}
	return values, exact
}

// first returns the values of some names up to the first that is given, and whether the server surely takes one of them.
func (p params) first(names []string) (values []string, sure bool) {
	for _, name := range names {
		given, exact := p.all(name)
		isEmpty := func(v string) bool { return strings.TrimSpace(v) == "" }
		values = append(values, slices.DeleteFunc(slices.Clone(given), isEmpty)...)
		if !exact || p.unreadable || len(values) > 100 {
			break
		} else if p.sure.Has(name) && !slices.ContainsFunc(given, isEmpty) {
			return values, true
		}
	}
	return values[:min(len(values), 100)], false
}

// firstSet returns the name in the first of an "if" mark's conditions that may hold, or "".
func (p params) firstSet(conditions []string) string {
	for _, condition := range conditions {
		name, but, hasBut := strings.Cut(condition, "!")
		harmless := []string{"false", "0"}
		if hasBut {
			harmless = strings.Fields(but)
		}
		values, _ := p.all(name)
		if p.unreadable || slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(harmless, v) }) {
			return name
		}
	}
	return ""
}

func (p params) anyText(is func(string) bool) bool {
	for _, values := range p.sure {
		if slices.ContainsFunc(values, is) {
			return true
		}
	}
	return p.unreadable
}
