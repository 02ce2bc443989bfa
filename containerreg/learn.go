package containerreg

import (
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Target: protocols.LazyRegexp(`^/v2/.+/((blobs|manifests)/sha256(:|%3A)[0-9a-f]{64}|blobs/uploads/)`)},
	{Target: protocols.LazyRegexp(`(token|auth)\?(.*&)?scope=repository(:|%3A)`)},
	{
		Host:   protocols.LazyRegexp(`^(ghcr\.io|quay\.io|(auth|index|registry-1)\.docker\.io)$`),
		Target: protocols.LazyRegexp(`^/(v2|token)(/|\?|$)`),
	},
	{Weak: true, Target: protocols.LazyRegexp(`^/v2/$`)},
	{Weak: true, Target: protocols.LazyRegexp(`^/v2/.+/(manifests/[^/]+$|tags/list(/|\?|$))`)},
}

var learningHints = spec.Learning{Split: splitForLearning}

// splitForLearning lets a wildcard stand for a tag or a digest, and never for a repository.
func splitForLearning(a *protocols.Action) spec.ResourceParts {
	repository := a.Resource
	if i := strings.IndexAny(repository, ":@"); i >= 0 {
		repository = repository[:i]
	}
	return spec.ResourceParts{Stem: repository, ReadScope: repository}
}
