package main

import (
	"regexp"
	"slices"
	"strings"
)

var labelName = regexp.MustCompile(`\{[^}+]*`)

// wireForm returns what tells a route from another on the wire.
func wireForm(op *operation) string {
	return op.HTTP.Method + " " + strings.TrimSuffix(labelName.ReplaceAllString(op.HTTP.RequestURI, "{"), "/")
}

// legacyRoutes returns, for each operation, the other routes by which older releases sent it. AWS keeps serving those.
func (m *model) legacyRoutes(releases []map[string]string) (map[string][]string, error) {
	if !strings.HasPrefix(m.Metadata.Protocol, "rest-") {
		return nil, nil
	}
	routes, seen := map[string][]string{}, map[string][]string{}
	for _, folders := range releases {
		if folders[m.name] == "" {
			continue
		}
		old, err := readModel(m.name, folders[m.name])
		if err != nil {
			return nil, err
		}
		for name, op := range old.Operations {
			now := m.Operations[name]
			route := old.route(op)
			if now == nil || route == nil || wireForm(op) == wireForm(now) || slices.Contains(seen[name], wireForm(op)) {
				continue
			}
			seen[name] = append(seen[name], wireForm(op))
			routes[name] = append(routes[name], strings.Join(append(route, old.nameMember(op)...), " "))
		}
	}
	return routes, nil
}
