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

// The positions of a resource's segments.
const (
	atNamespace = iota
	atResource
	atName
	atSubresource
)

// A splitGlob is a rule's pattern, split at its slashes.
type splitGlob struct {
	protocols.Pattern
	segments []string
}

func splitPattern(p protocols.Pattern) splitGlob { return splitGlob{p, strings.Split(p.Glob, "/")} }

// segmentAt returns the segment at a position, or "" if the pattern is shorter or a "**" makes the position uncertain.
func (p splitGlob) segmentAt(position int) string {
	if position >= len(p.segments) ||
		slices.ContainsFunc(p.segments[:position+1], func(s string) bool { return strings.Contains(s, "**") }) {
		return ""
	}
	return p.segments[position]
}

// literalAt is like segmentAt, but returns "" for a segment with a wildcard.
func (p splitGlob) literalAt(position int) string {
	if strings.Contains(p.segmentAt(position), "*") {
		return ""
	}
	return p.segmentAt(position)
}

// withSegment returns the glob with one segment replaced.
func (p splitGlob) withSegment(position int, segment string) string {
	segments := slices.Clone(p.segments)
	segments[position] = segment
	return strings.Join(segments, "/")
}

func (p splitGlob) segmentsFrom(position int) string { return strings.Join(p.segments[position:], "/") }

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
		return p.checkSingleWord().OnAnyRule()
	}
	return cmp.Or(p.checkNamespace(), p.checkResource(), protocols.CheckSegments(p.Glob), p.checkScope(), p.checkSubresource())
}

// checkPath checks a pattern for non-resource paths, such as /metrics.
func checkPath(glob string) *protocols.Mismatch {
	parts := protocols.SplitPath(glob)
	t, err := parseRequestInfo("GET", parts, nil)
	if err == nil && t.resource != "" && !strings.Contains(strings.Join(parts[:3], "/"), "**") {
		suggestion := strings.TrimRight(strings.Join([]string{cmp.Or(t.namespace, "*"), t.groupResource(), t.name, t.subresource}, "/"),
			"/")
		return protocols.Never("a request for an object is not matched by its path", strings.Replace(suggestion, "**."+t.group, "**", 1))
	}
	known := slices.Concat(discoveryPaths, statusPaths, []string{"debug"})
	if len(parts) == 0 || slices.ContainsFunc(known, func(name string) bool { return protocols.MatchSegment(parts[0], name) }) {
		return nil
	}
	return protocols.Unlikely("only a path outside the resources, such as /metrics, starts with a slash", glob[1:])
}

func (p splitGlob) checkSingleWord() *protocols.Mismatch {
	const reason = "it needs both a namespace and a resource"
	k := cmp.Or(kindByName(p.Glob), kindByAbbreviation(p.Glob))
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
func (p splitGlob) checkNamespace() *protocols.Mismatch {
	const reason = "it starts with the namespace"
	first := p.literalAt(atNamespace)
	second := p.segmentAt(atResource)
	if first == "namespaces" {
		return protocols.Unlikely(reason, strings.TrimSuffix(p.segmentsFrom(atResource), "/**")+"/**").OnAnyRule()
	}
	k := kindByName(first)
	// Namespaces are often called ingress or deploy, so such a word counts as a kind only if the next segment cannot be one.
	abbreviated := kindByAbbreviation(first)
	if abbreviated != nil && (second == "*" && first != "ingress" || p.lacksPlural()) {
		k = abbreviated
	}
	namesResource := kindByName(second) != nil || kindByAbbreviation(second) != nil || strings.Contains(second, ".")
	switch {
	case k != nil && !namesResource:
		suggestion := "*/" + k.String() + "/" + p.segmentsFrom(atResource)
		if k.plural == "namespaces" {
			suggestion = p.segments[atResource] + "/**"
		}
		mismatch := protocols.Unlikely(reason, suggestion)
		mismatch.Malformed = p.lacksPlural()
		return mismatch
	case p.Restricts && (first == "all" || first == "v1" || strings.HasPrefix(first, "-")):
		return protocols.Unlikely(reason+", and * stands for any", p.withSegment(atNamespace, "*"))
	case !namespaceGlob().MatchString(p.segmentAt(atNamespace)):
		return protocols.Unlikely(reason+", whose name has only letters, digits and hyphens", "*/"+p.Glob)
	}
	return nil
}

// lacksPlural reports whether the resource's name is spelt out, and does not end as a plural does.
func (p splitGlob) lacksPlural() bool {
	if p.segmentAt(atNamespace) == "" || len(p.segments) <= atResource {
		return false
	}
	plural, _, _ := strings.Cut(p.segments[atResource], ".")
	return !strings.Contains(plural, "*") && !strings.HasSuffix(strings.ToLower(plural), "s")
}

func (p splitGlob) checkResource() *protocols.Mismatch {
	const reason = "a resource has its plural name in full, as kubectl api-resources lists it"
	if p.segments[0] == "**" && len(p.segments) > 2 {
		if k := kindByAbbreviation(p.segments[atResource]); k != nil {
			return protocols.Unlikely(reason, "*/"+k.String()+"/"+p.segmentsFrom(atName)) // after **, it could be any object's name
		}
	}
	resource := p.segmentAt(atResource)
	if resource == "" {
		return nil
	}
	plural, group, hasGroup := strings.Cut(resource, ".")
	if k := kindByName(plural); k != nil {
		return p.checkGroup(k, group, hasGroup)
	}
	var mismatch *protocols.Mismatch
	abbreviated := kindByAbbreviation(plural)
	misspelt := kindByMisspelling(plural)
	switch {
	case abbreviated != nil && (!hasGroup || group == abbreviated.group):
		mismatch = protocols.Never(reason, p.withSegment(atResource, abbreviated.String()))
	case misspelt != nil && (!hasGroup || group == misspelt.group):
		mismatch = protocols.Unlikely(reason, p.withSegment(atResource, misspelt.String()))
	case findKind(func(k *builtinKind) bool { return k.group == resource }) != nil && len(p.segments) > atName:
		return p.checkGroupFirst()
	case hasGroup && kindByName(group+"."+plural) != nil:
		mismatch = protocols.Unlikely("the group follows the resource", p.withSegment(atResource, group+"."+plural))
	case p.lacksPlural() && !hasGroup:
		mismatch = protocols.Unlikely(reason, p.withSegment(atResource, plural+"s"), p.withSegment(atResource, "*/"+resource))
	case p.lacksPlural():
		mismatch = protocols.Unlikely(reason, p.withSegment(atResource, plural+"s."+group))
	default:
		return nil
	}
	mismatch.Malformed = p.lacksPlural()
	return mismatch
}

var apiVersion = protocols.LazyRegexp(`^v\d+((alpha|beta)\d+)?($|\.)`)

// checkGroupFirst finds NAMESPACE/GROUP[/VERSION]/RESOURCE, the order of a request's path.
func (p splitGlob) checkGroupFirst() *protocols.Mismatch {
	rest := p.segments[atName:]
	if len(rest) > 1 && apiVersion().MatchString(rest[0]) {
		rest = rest[1:]
	}
	k := kindByName(rest[0] + "." + p.segments[atResource])
	if k == nil && !p.lacksPlural() {
		return nil // a custom resource may be called apps
	}
	suggestion := slices.Concat([]string{p.segments[atNamespace], rest[0] + "." + p.segments[atResource]}, rest[1:])
	return protocols.Unlikely("the group follows the resource, after a dot", strings.Join(suggestion, "/"))
}

// checkGroup checks the group after the name of a built-in kind. A custom resource may have the same name in its own group.
func (p splitGlob) checkGroup(k *builtinKind, group string, hasGroup bool) *protocols.Mismatch {
	resource := p.segmentAt(atResource)
	suggestion := p.withSegment(atResource, k.String())
	exact := kindByName(resource)
	switch {
	case strings.Contains(group, "*"):
		return nil
	case exact != nil && !p.Restricts && resource != exact.String():
		return protocols.Unlikely("an allow names a resource in lower case, and with its group", p.withSegment(atResource, exact.String()))
	case exact != nil:
		return nil
	case hasGroup && apiVersion().MatchString(group):
		return protocols.Never("a resource has no version", suggestion)
	case !strings.Contains(group, "."), strings.Contains("."+k.group+".", "."+group+"."):
		return protocols.Unlikely("the resource is not in that group", suggestion)
	}
	return nil
}

func (p splitGlob) checkScope() *protocols.Mismatch {
	k := kindByName(p.segmentAt(atResource))
	namespace := p.literalAt(atNamespace)
	name := p.literalAt(atName)
	switch {
	case k == nil || namespace == "":
		return nil
	case k.plural == "namespaces":
		if namespace != "_" && name != "" && !strings.EqualFold(name, namespace) {
			return protocols.Never("a namespace is inside itself", p.withSegment(atNamespace, name))
		}
	case !k.namespaced && namespace != "_":
		return protocols.Unlikely(k.plural+" are in no namespace", p.withSegment(atNamespace, "_"))
	case k.namespaced && namespace == "_" && name != "" && p.Restricts:
		return protocols.Unlikely(k.plural+" are in a namespace, and * stands for any", p.withSegment(atNamespace, "*"))
	}
	return nil
}

func (p splitGlob) checkSubresource() *protocols.Mismatch {
	k := kindByName(p.segmentAt(atResource))
	name := p.literalAt(atName)
	subresource := p.segmentAt(atSubresource)
	if k == nil {
		return nil
	}
	// RBAC writes pods/exec, with no name between.
	if len(p.segments) == atSubresource && slices.Contains(k.subresources, name) && name != "status" && name != "proxy" {
		return protocols.Unlikely("a subresource follows the object's name", p.withSegment(atName, "*/"+name))
	}
	if apiVersion().MatchString(name) && subresource != "" && !k.hasSubresource(subresource) {
		return protocols.Never("a resource has no version", p.segments[atNamespace]+"/"+k.String()+"/"+p.segmentsFrom(atSubresource))
	}
	object := strings.Join(p.segments[:min(len(p.segments), atSubresource)], "/")
	if subresource != "" && !k.hasSubresource(subresource) {
		plain := strings.TrimSuffix(strings.ReplaceAll(subresource, "-", ""), "s")
		if k.hasSubresource(plain) {
			object += "/" + plain
		}
		return protocols.Unlikely(k.plural+" have no such subresource", object)
	}
	if p.segmentAt(atSubresource+1) != "" {
		return protocols.Never("nothing follows a subresource", object+"/"+subresource)
	}
	return nil
}

// hasSubresource reports whether a glob matches one of the kind's subresources.
func (k *builtinKind) hasSubresource(glob string) bool {
	return slices.ContainsFunc(k.subresources, func(name string) bool { return protocols.MatchSegment(glob, name) })
}

// impliedPatterns reads the word in **/secret as a kind, and not only as an object's name.
func impliedPatterns(p protocols.Pattern) []string {
	word, isAnywhere := strings.CutPrefix(p.Glob, "**/")
	if k := kindByAbbreviation(word); k != nil && isAnywhere && !p.Quoted {
		return []string{"*/" + k.String() + "/**"}
	}
	return nil
}

func checkVerb(pattern protocols.Pattern, verb string) *protocols.Mismatch {
	p := splitPattern(pattern)
	if p.Glob[0] == '/' {
		return nil
	}
	k := kindByName(p.segmentAt(atResource))
	subresource := strings.ToLower(p.literalAt(atSubresource))
	isStream := slices.Contains(streamSubresources, verb)
	switch {
	case verb == "impersonate":
		if k != nil && k.plural != "serviceaccounts" {
			return protocols.Never("only users, groups and service accounts are impersonated", "_/users/*", "*/serviceaccounts/*")
		}
	case slices.Contains(streamSubresources, subresource) && subresource != verb:
		return protocols.Never("the verb of that subresource is " + subresource + ", whatever the method")
	case isStream && k != nil && !k.hasSubresource(verb):
		return protocols.Never(k.plural+" have no "+verb, p.segments[atNamespace]+"/pods/**")
	case subresource != "" && subresource != verb && (isStream || slices.Contains([]string{"list", "deletecollection"}, verb)):
		return protocols.Never("that subresource has no "+verb, strings.Join(p.segments[:atSubresource], "/"))
	}
	return nil
}
