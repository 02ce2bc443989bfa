package packages

import (
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "a package's name with no version, or else a path below the registry's root",
	Check: checkPattern, CheckVerb: checkVerb, Implied: impliedPatterns,
}

var (
	ecosystemPrefix = protocols.LazyRegexp(`(?i)^(pkg:\w+/|(npm|pypi|pip|cargo|crates|go|golang|maven):)`)
	// versioned has the name of a requirement as npm, Go, Cargo and pip write one.
	versioned   = protocols.LazyRegexp(`^(.*[^/*])@[^/]*$|^(.*\*)@v?[\d^~][^/]*$|^([\w.*-]+) *(?:[=~!]?=|[<>\[])[^/]*$`)
	coordinates = protocols.LazyRegexp(`^([\w.*-]+):([\w.*-]+)(?::([\w.*-]+))?$`)
	mavenGroup  = protocols.LazyRegexp(`^(com|org|io|net)[./]\w`)
	// joinedVersion has the name before a whole version. Maven's paths, which do hold one, have more segments.
	joinedVersion = protocols.LazyRegexp(`^((?:@[^/]+/)?[^/*]+)[/-]v?\d+\.\d+\.\d+$`)
	// forgeOwner matches what can only be the start of a Go module's path.
	forgeOwner = protocols.LazyRegexp(`(?i)^(github\.com|gitlab\.com|bitbucket\.org)/[^/]+$`)
)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	if mismatch := protocols.CheckName(p.Glob); mismatch != nil {
		return mismatch
	}
	if prefix := ecosystemPrefix().FindString(p.Glob); prefix != "" {
		return protocols.Never("the rule's host tells the ecosystem", p.Glob[len(prefix):])
	}
	if module, found := strings.CutSuffix(p.Glob, "/..."); found {
		return protocols.Never(`"..." is no wildcard`, module+"/**")
	}
	// Go's checksum database has a module's version in its paths, and npm has an address in that of a user.
	isService := strings.Contains(p.Glob, "lookup/") || strings.HasPrefix(p.Glob, "-/")
	if m := versioned().FindStringSubmatch(p.Glob); m != nil && !isService {
		return protocols.Unlikely("a rule covers all versions of a package", m[1]+m[2]+m[3])
	}
	if m := joinedVersion().FindStringSubmatch(p.Glob); m != nil && p.Restricts {
		return protocols.Unlikely("a rule covers all versions of a package", m[1])
	}
	if m := coordinates().FindStringSubmatch(p.Glob); m != nil {
		folder := strings.TrimSuffix(strings.ReplaceAll(m[1], ".", "/")+"/"+m[2]+"/"+m[3], "/")
		if m[2][0] >= '0' && m[2][0] <= '9' {
			return protocols.Unlikely("a rule covers all versions of a package", m[1])
		}
		return protocols.Unlikely("an artifact of Maven's goes by its path", folder+"/**")
	}
	first, rest, more := strings.Cut(p.Glob, "/")
	if more && strings.Contains(first, ".") && strings.EqualFold(first, p.Host) && p.Restricts {
		return protocols.Unlikely("the registry is the rule's host, and no part of a package's name", rest)
	}
	return nil
}

// impliedPatterns returns the spellings that clients send for a name: Maven's folders, PEP 503's form, and npm's scope.
func impliedPatterns(p protocols.Pattern) []string {
	first, rest, hasSlash := strings.Cut(p.Glob, "/")
	mayBeScope := !strings.ContainsAny(first, "@.*") && first != "-"
	switch {
	case p.Quoted:
		return nil
	case first == "**" && hasSlash:
		return []string{rest}
	case rest == "**" && mayBeScope:
		return []string{"@" + p.Glob}
	case strings.Contains(p.Glob, "**"):
		return nil
	case forgeOwner().MatchString(p.Glob):
		return []string{p.Glob + "/**"}
	case mavenGroup().MatchString(p.Glob) && hasSlash:
		return []string{p.Glob + "/**"}
	case mavenGroup().MatchString(p.Glob):
		return []string{strings.ReplaceAll(p.Glob, ".", "/") + "/**"}
	case !hasSlash && strings.ContainsAny(p.Glob, "_."):
		return []string{normalizePythonName(p.Glob)}
	case strings.Count(p.Glob, "/") == 1 && mayBeScope:
		return []string{"@" + p.Glob}
	}
	return nil
}

func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	if verb == "audit" && !p.Meets("**-/npm/v1/security/**") {
		return protocols.Never("an audit names its packages in its body, which is not read", "**")
	}
	return nil
}
