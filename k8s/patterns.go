package k8s

import (
	"cmp"
	"slices"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "NAMESPACE/RESOURCE[.GROUP][/NAME[/SUBRESOURCE]], with _ for no namespace",
	Check: checkPattern, CheckVerb: checkVerb, Implied: impliedPatterns,
}

// The places of a resource's segments.
const (
	atNamespace = iota
	atResource
	atName
	atSubresource
)

// A segmented is a pattern, split at its slashes.
type segmented struct {
	protocols.Pattern
	segments []string
}

func splitPattern(p protocols.Pattern) segmented { return segmented{p, strings.Split(p.Glob, "/")} }

// at returns the segment that has to match a place, or "" if the pattern is shorter or "**" leaves that open.
func (p segmented) at(place int) string {
	if place >= len(p.segments) || slices.ContainsFunc(p.segments[:place+1], func(s string) bool { return strings.Contains(s, "**") }) {
		return ""
	}
	return p.segments[place]
}

// literal is at for a segment that has no wildcard.
func (p segmented) literal(place int) string {
	if strings.Contains(p.at(place), "*") {
		return ""
	}
	return p.at(place)
}

// with returns the glob with one segment replaced.
func (p segmented) with(place int, segment string) string {
	segments := slices.Clone(p.segments)
	segments[place] = segment
	return strings.Join(segments, "/")
}

func (p segmented) from(place int) string { return strings.Join(p.segments[place:], "/") }

func checkPattern(pattern protocols.Pattern) *protocols.Mismatch {
	if rest, isURL := protocols.CutURL(pattern.Glob); isURL {
		return protocols.Never("it is no URL", "/"+rest).OnAnyRule()
	}
	if pattern.Glob == "" || pattern.Glob == "/**" {
		return protocols.Never("it does not start with a slash", "**").OnAnyRule()
	}
	if pattern.Glob[0] == '/' {
		return checkPath(pattern.Glob)
	}
	p := splitPattern(pattern)
	if len(p.segments) == 1 && !strings.Contains(p.Glob, "**") {
		return p.loneWord().OnAnyRule()
	}
	return cmp.Or(p.checkNamespace(), p.checkResource(), protocols.CheckSegments(p.Glob), p.checkScope(), p.checkSubresource())
}

// checkPath takes the paths outside the resources, such as /metrics, which are their own resource.
func checkPath(glob string) *protocols.Mismatch {
	parts := protocols.SplitPath(glob)
	t, err := parseTarget("GET", parts, nil)
	if err == nil && t.resource != "" && !strings.Contains(strings.Join(parts[:3], "/"), "**") {
		meant := strings.TrimRight(strings.Join([]string{cmp.Or(t.namespace, "*"), t.kind(), t.name, t.subresource}, "/"), "/")
		return protocols.Never("a request for an object is not matched by its path", strings.Replace(meant, "**."+t.group, "**", 1))
	}
	known := slices.Concat(discoveryPaths, statusPaths, []string{"debug"})
	if len(parts) == 0 || slices.ContainsFunc(known, func(name string) bool { return protocols.MatchSegment(parts[0], name) }) {
		return nil
	}
	return protocols.Unlikely("only a path outside the resources, such as /metrics, starts with a slash", glob[1:])
}

func (p segmented) loneWord() *protocols.Mismatch {
	const reason = "it needs both a namespace and a resource"
	k := cmp.Or(kindNamed(p.Glob), kindAbbreviated(p.Glob))
	switch {
	case p.Glob == "*":
		return protocols.Never(reason, "**")
	case k != nil:
		return protocols.Never(reason, "*/"+k.String()+"/**")
	}
	return protocols.Never(reason, p.Glob+"/**", "*/*/"+p.Glob)
}

var namespaceGlob = protocols.LazyRegexp(`(?i)^([a-z0-9*-]*|\**_\**)$`)

// checkNamespace finds a pattern that starts with its resource, as an argument of kubectl does.
func (p segmented) checkNamespace() *protocols.Mismatch {
	const reason = "it starts with the namespace"
	first, second := p.literal(atNamespace), p.at(atResource)
	if first == "namespaces" {
		return protocols.Unlikely(reason, strings.TrimSuffix(p.from(atResource), "/**")+"/**").OnAnyRule()
	}
	k := kindNamed(first)
	// Namespaces are often called ingress or deploy, so such a word counts only before what can be no resource.
	abbreviated := kindAbbreviated(first)
	if abbreviated != nil && (second == "*" && first != "ingress" || p.lacksPlural()) {
		k = abbreviated
	}
	namesResource := kindNamed(second) != nil || kindAbbreviated(second) != nil || strings.Contains(second, ".")
	switch {
	case k != nil && !namesResource:
		meant := "*/" + k.String() + "/" + p.from(atResource)
		if k.plural == "namespaces" {
			meant = p.segments[atResource] + "/**"
		}
		mismatch := protocols.Unlikely(reason, meant)
		mismatch.Malformed = p.lacksPlural()
		return mismatch
	case p.Restricts && (first == "all" || first == "v1" || strings.HasPrefix(first, "-")):
		return protocols.Unlikely(reason+", and * stands for any", p.with(atNamespace, "*"))
	case !namespaceGlob().MatchString(p.at(atNamespace)):
		return protocols.Unlikely(reason+", whose name has only letters, digits and hyphens", "*/"+p.Glob)
	}
	return nil
}

// lacksPlural reports whether the resource's name is spelt out, and does not end as a plural does.
func (p segmented) lacksPlural() bool {
	if p.at(atNamespace) == "" || len(p.segments) <= atResource {
		return false
	}
	plural, _, _ := strings.Cut(p.segments[atResource], ".")
	return !strings.Contains(plural, "*") && !strings.HasSuffix(strings.ToLower(plural), "s")
}

func (p segmented) checkResource() *protocols.Mismatch {
	const reason = "a resource has its plural name in full, as kubectl api-resources lists it"
	if p.segments[0] == "**" && len(p.segments) > 2 {
		if k := kindAbbreviated(p.segments[atResource]); k != nil {
			return protocols.Unlikely(reason, "*/"+k.String()+"/"+p.from(atName)) // after **, it could be any object's name
		}
	}
	resource := p.at(atResource)
	if resource == "" {
		return nil
	}
	plural, group, hasGroup := strings.Cut(resource, ".")
	if k := kindNamed(plural); k != nil {
		return p.checkGroup(k, group, hasGroup)
	}
	var mismatch *protocols.Mismatch
	abbreviated, misspelt := kindAbbreviated(plural), kindMisspelt(plural)
	switch {
	case abbreviated != nil && (!hasGroup || group == abbreviated.group):
		mismatch = protocols.Never(reason, p.with(atResource, abbreviated.String()))
	case misspelt != nil && (!hasGroup || group == misspelt.group):
		mismatch = protocols.Unlikely(reason, p.with(atResource, misspelt.String()))
	case findKind(func(k *builtinKind) bool { return k.group == resource }) != nil && len(p.segments) > atName:
		return p.checkGroupFirst()
	case hasGroup && kindNamed(group+"."+plural) != nil:
		mismatch = protocols.Unlikely("the group follows the resource", p.with(atResource, group+"."+plural))
	case p.lacksPlural() && !hasGroup:
		mismatch = protocols.Unlikely(reason, p.with(atResource, plural+"s"), p.with(atResource, "*/"+resource))
	case p.lacksPlural():
		mismatch = protocols.Unlikely(reason, p.with(atResource, plural+"s."+group))
	default:
		return nil
	}
	mismatch.Malformed = p.lacksPlural()
	return mismatch
}

var apiVersion = protocols.LazyRegexp(`^v\d+((alpha|beta)\d+)?($|\.)`)

// checkGroupFirst finds NAMESPACE/GROUP[/VERSION]/RESOURCE, the order of a request's path.
func (p segmented) checkGroupFirst() *protocols.Mismatch {
	rest := p.segments[atName:]
	if len(rest) > 1 && apiVersion().MatchString(rest[0]) {
		rest = rest[1:]
	}
	k := kindNamed(rest[0] + "." + p.segments[atResource])
	if k == nil && !p.lacksPlural() {
		return nil // a custom resource may be called apps
	}
	meant := slices.Concat([]string{p.segments[atNamespace], rest[0] + "." + p.segments[atResource]}, rest[1:])
	return protocols.Unlikely("the group follows the resource, after a dot", strings.Join(meant, "/"))
}

// checkGroup takes the group after the name of a built-in kind. A custom resource may have the same name in a group of its own.
func (p segmented) checkGroup(k *builtinKind, group string, hasGroup bool) *protocols.Mismatch {
	resource, meant := p.at(atResource), p.with(atResource, k.String())
	switch exact := kindNamed(resource); {
	case strings.Contains(group, "*"):
		return nil
	case exact != nil && !p.Restricts && resource != exact.String():
		return protocols.Unlikely("an allow names a resource in lower case, and with its group", p.with(atResource, exact.String()))
	case exact != nil:
		return nil
	case hasGroup && apiVersion().MatchString(group):
		return protocols.Never("a resource has no version", meant)
	case !strings.Contains(group, "."), strings.Contains("."+k.group+".", "."+group+"."):
		return protocols.Unlikely("the resource is not in that group", meant)
	}
	return nil
}

func (p segmented) checkScope() *protocols.Mismatch {
	k, namespace, name := kindNamed(p.at(atResource)), p.literal(atNamespace), p.literal(atName)
	switch {
	case k == nil || namespace == "":
		return nil
	case k.plural == "namespaces":
		if namespace != "_" && name != "" && !strings.EqualFold(name, namespace) {
			return protocols.Never("a namespace is inside itself", p.with(atNamespace, name))
		}
	case !k.namespaced && namespace != "_":
		return protocols.Unlikely(k.plural+" are in no namespace", p.with(atNamespace, "_"))
	case k.namespaced && namespace == "_" && name != "" && p.Restricts:
		return protocols.Unlikely(k.plural+" are in a namespace, and * stands for any", p.with(atNamespace, "*"))
	}
	return nil
}

func (p segmented) checkSubresource() *protocols.Mismatch {
	k, name, subresource := kindNamed(p.at(atResource)), p.literal(atName), p.at(atSubresource)
	if k == nil {
		return nil
	}
	// RBAC writes pods/exec, with no name between.
	if len(p.segments) == atSubresource && slices.Contains(k.subresources, name) && name != "status" && name != "proxy" {
		return protocols.Unlikely("a subresource follows the object's name", p.with(atName, "*/"+name))
	}
	if apiVersion().MatchString(name) && subresource != "" && !k.has(subresource) {
		return protocols.Never("a resource has no version", p.segments[atNamespace]+"/"+k.String()+"/"+p.from(atSubresource))
	}
	object := strings.Join(p.segments[:min(len(p.segments), atSubresource)], "/")
	if subresource != "" && !k.has(subresource) {
		plain := strings.TrimSuffix(strings.ReplaceAll(subresource, "-", ""), "s")
		if k.has(plain) {
			object += "/" + plain
		}
		return protocols.Unlikely(k.plural+" have no such subresource", object)
	}
	if p.at(atSubresource+1) != "" {
		return protocols.Never("nothing follows a subresource", object+"/"+subresource)
	}
	return nil
}

// has reports whether a glob matches one of the kind's subresources.
func (k *builtinKind) has(glob string) bool {
	return slices.ContainsFunc(k.subresources, func(name string) bool { return protocols.MatchSegment(glob, name) })
}

// impliedPatterns takes the word in **/secret for a kind, and not only for an object's name.
func impliedPatterns(p protocols.Pattern) []string {
	word, isAnywhere := strings.CutPrefix(p.Glob, "**/")
	if k := kindAbbreviated(word); k != nil && isAnywhere && !p.Quoted {
		return []string{"*/" + k.String() + "/**"}
	}
	return nil
}

func checkVerb(pattern protocols.Pattern, verb string) *protocols.Mismatch {
	p := splitPattern(pattern)
	if p.Glob[0] == '/' {
		return nil
	}
	k, subresource := kindNamed(p.at(atResource)), strings.ToLower(p.literal(atSubresource))
	isStream := slices.Contains(streams, verb)
	switch {
	case verb == "impersonate":
		if k != nil && k.plural != "serviceaccounts" {
			return protocols.Never("only users, groups and service accounts are impersonated", "_/users/*", "*/serviceaccounts/*")
		}
	case slices.Contains(streams, subresource) && subresource != verb:
		return protocols.Never("the verb of that subresource is " + subresource + ", whatever the method")
	case isStream && k != nil && !k.has(verb):
		return protocols.Never(k.plural+" have no "+verb, p.segments[atNamespace]+"/pods/**")
	case subresource != "" && subresource != verb && (isStream || slices.Contains([]string{"list", "deletecollection"}, verb)):
		return protocols.Never("that subresource has no "+verb, strings.Join(p.segments[:atSubresource], "/"))
	}
	return nil
}
