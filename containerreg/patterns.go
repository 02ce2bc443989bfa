package containerreg

import (
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "REPOSITORY[:TAG or @DIGEST], as in acme/app:v1",
	Check: checkPattern, Implied: impliedPatterns,
}

var (
	// ownerScopedRegistries keep every repository below an owner.
	ownerScopedRegistries = []string{"ghcr.io", "quay.io", "gcr.io", "pkg.dev", "registry.gitlab.com"}

	apiPath   = protocols.LazyRegexp(`^/?v2/(.+?)(/(manifests|blobs|tags)/.*)?$`)
	tagPath   = protocols.LazyRegexp(`^(.+)/(?:manifests|tags)/([^/]+)$`)
	commonTag = protocols.LazyRegexp(`^(latest|v\*|v?\d+\.[\d.*]*)$`)
)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	if mismatch := protocols.CheckName(p.Glob); mismatch != nil {
		return mismatch
	}
	// A mirror may keep the name of the registry that it mirrors.
	first, rest, more := strings.Cut(p.Glob, "/")
	if more && p.LooksLikeHost(first) {
		return protocols.Unlikely("the registry is the rule's host, and no part of a repository's name", rest)
	}
	if m := tagPath().FindStringSubmatch(p.Glob); m != nil {
		return protocols.Unlikely("a request is not matched by its path", strings.TrimPrefix(m[1], "v2/")+":"+m[2])
	}
	if m := apiPath().FindStringSubmatch(p.Glob); m != nil {
		return protocols.Unlikely("a request is not matched by its path", m[1])
	}
	end := strings.IndexAny(p.Glob+":", ":@")
	name, suffix := p.Glob[:end], p.Glob[end:]
	switch {
	case name == "":
		return protocols.Never("a tag or digest follows its repository", "**"+suffix)
	case commonTag().MatchString(p.Glob):
		return protocols.Unlikely("a tag follows its repository", "**:"+p.Glob)
	case strings.HasSuffix(p.Glob, "/latest"):
		return protocols.Unlikely("a tag follows a colon", strings.TrimSuffix(p.Glob, "/latest")+":latest")
	case name == "sha256" && suffix != "":
		return protocols.Unlikely("a digest follows its repository", "**@"+p.Glob)
	case protocols.MatchSegment(p.Glob, "_catalog"):
		return nil
	case !repository(strings.ReplaceAll(name, "*", "x")).isValid():
		return protocols.Never("a repository's name has only letters and digits, with dots, hyphens, underscores or slashes between them")
	case !more && name[0] != '*' && !strings.Contains(name, "**") && p.OnHost(ownerScopedRegistries...):
		return protocols.Never("at this registry, a repository's name starts with its owner", "**/"+p.Glob, name+"/**"+suffix)
	}
	return checkTagOrDigest(name, suffix)
}

// checkTagOrDigest checks what follows a repository's name: nothing, ":TAG" or "@DIGEST".
func checkTagOrDigest(name, suffix string) *protocols.Mismatch {
	if suffix == "" {
		return nil
	}
	value := suffix[1:]
	isDigest := suffix[0] == '@'
	tag, digest, hasBoth := strings.Cut(value, "@")
	switch {
	case value == "":
		return protocols.Never("a tag or digest is missing at its end", name)
	case hasBoth:
		return protocols.Never("a request names a tag or a digest, never both", name+":"+tag, name+"@"+digest)
	case isDigest && (digestRegexp().MatchString(value) || strings.Contains(value, "*")):
		return nil
	case isDigest && strings.Contains(value, ":"):
		return protocols.Never("a digest is written whole", name+suffix+"*")
	case isDigest:
		return protocols.Never("a tag follows a colon", name+":"+value)
	case strings.Contains(value, ":"):
		return protocols.Never("a digest follows @", name+"@"+value)
	case !isTag(strings.ReplaceAll(strings.TrimSuffix(value, "/**"), "*", "x")):
		return protocols.Never("a tag has only letters, digits, dots, hyphens and underscores")
	}
	return nil
}

// impliedPatterns reads a name with no slash as Docker does, and a lone star as every repository.
func impliedPatterns(p protocols.Pattern) []string {
	name, isAnywhere := strings.CutPrefix(p.Glob, "**/")
	switch {
	case isAnywhere && !p.Quoted:
		return []string{name}
	case p.Quoted || strings.Contains(p.Glob, "/") || strings.HasPrefix(p.Glob, "**") || p.Glob == "_catalog":
		return nil
	case strings.HasPrefix(p.Glob, "*"):
		return []string{"**/" + p.Glob}
	case p.Host == "" || p.OnHost("docker.io"):
		return []string{"library/" + p.Glob}
	}
	return nil
}
