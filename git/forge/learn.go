package forge

import (
	"verbot/git"
	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Host: protocols.LazyRegexp(`^(api|uploads)\.github\.com$`)},
	{Host: protocols.LazyRegexp(`^(gitlab\.com|codeberg\.org)$`), Target: protocols.LazyRegexp(`^/api/(v\d|graphql)(/|\?|$)`)},
	{Target: protocols.LazyRegexp(`^/api/v[13]/repos/[^/]+/[^/]+/(pulls|issues|branches|git|contents|commits|releases)(/|\?|$)`)},
	{Target: protocols.LazyRegexp(`^/api/v4/projects/[^/]+/(merge_requests|repository|pipelines)(/|\?|$)`)},
}

var learningHints = spec.Learning{
	Split:              git.SplitForLearning,
	Caveat:             learntCaveat,
	HasSubresources:    true,
	HasHostWideActions: true, // GraphQL
}

func learntCaveat(a *protocols.Action) string {
	if a.IsNamedByMethod() && a.Effect != protocols.Read {
		return a.Verb + " stands for other operations too, on members and keys among them"
	}
	return ""
}
