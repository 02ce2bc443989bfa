package packages

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Preset: "npm", Host: protocols.LazyRegexp(`^registry\.(npmjs\.org|yarnpkg\.com)$`)},
	{Preset: "npm", Target: protocols.LazyRegexp(`/-/([^/]+-\d[^/]*\.tgz$|npm/v1/)`)},
	{Preset: "npm", Header: protocols.LazyRegexp(`^Npm-Command: |^Accept: application/vnd\.npm\.`)},
	{Preset: "pypi", Host: protocols.LazyRegexp(`^((upload\.)?pypi\.org|files\.pythonhosted\.org)$`)},
	{Preset: "pypi", Header: protocols.LazyRegexp(`^Accept: application/vnd\.pypi\.`)},
	{Preset: "pypi", Weak: true, Target: protocols.LazyRegexp(`/simple/[^/]+/$`)},
	{Preset: "pypi", Weak: true, Target: protocols.LazyRegexp(`\.whl(\.metadata)?$`)},
	{Preset: "go", Host: protocols.LazyRegexp(`^(proxy|sum)\.golang\.org$`)},
	{Preset: "go", Target: protocols.LazyRegexp(`/(@|%40)v/(list|v[^/]+\.(info|mod|zip))$`)},
	{Preset: "crates", Host: protocols.LazyRegexp(`^((index|static)\.)?crates\.io$`)},
	{Preset: "crates", Target: protocols.LazyRegexp(`/crates/[^/]+/\d[^/]*/download$|-\d[^/]*\.crate$`)},
	{Preset: "maven", Host: protocols.LazyRegexp(`^(repo\.maven\.apache|repo1\.maven|plugins\.gradle)\.org$`)},
	{Preset: "maven", Target: protocols.LazyRegexp(`/maven-metadata\.xml$|/\d[^/]*/[^/]+\.pom$`)},
	{Preset: "apt", Target: protocols.LazyRegexp(`/dists/.+/(InRelease|Release)$|/pool/.+\.deb$`)},
}

var learningHints = spec.Learning{
	Split: func(a *protocols.Action) spec.ResourceParts {
		return spec.ResourceParts{Stem: spec.FirstSegments(a.Resource, 3)}
	},
	ReadsAreHostWide: true,
}
