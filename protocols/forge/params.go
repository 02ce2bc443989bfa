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

// params reads the body as the forge does. GitHub takes it for JSON whatever its type, and GitLab adds the query.
func (c *call) params() params {
	p := params{sure: url.Values{}, stray: c.query, unreadable: c.Partial || c.Header["Content-Encoding"] != nil || len(c.Header["Content-Type"]) > 1}
	kind, _, _ := strings.Cut(strings.ToLower(c.Header.Get("Content-Type")), ";")
	doc, notJSON := protocols.ParseJSON(c.Body)
	switch {
	case len(c.Body) == 0:
	case notJSON == nil && (c.flavour == github || kind == "" || strings.Contains(kind, "json")):
		for name, value := range doc.Fields() {
			if value[0] == '"' {
				p.sure.Add(name, value.Text())
			} else if !value.Absent() {
				p.sure.Add(name, string(value[:min(len(value), 64)]))
			}
		}
		// With no type, only GitHub is sure to read it so.
		p.unreadable = p.unreadable || kind == "" && c.flavour != github && strings.Contains(string(c.Body), "&")
	case c.flavour != github && (kind == "" || kind == "application/x-www-form-urlencoded"):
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

func (p params) anySet(names []string) bool {
	return p.unreadable || slices.ContainsFunc(names, func(name string) bool {
		values, _ := p.all(name)
		// For a repository, "private: false" is the change that matters.
		return slices.ContainsFunc(values, func(v string) bool { return name == "private" || v != "false" && v != "0" })
	})
}

func (p params) anyText(is func(string) bool) bool {
	for _, values := range p.sure {
		if slices.ContainsFunc(values, is) {
			return true
		}
	}
	return p.unreadable
}
