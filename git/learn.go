package git

import (
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Target: protocols.LazyRegexp(`/info/refs\?service=git-(upload|receive)-pack$|./git-(upload|receive)-pack$`)},
	{Target: protocols.LazyRegexp(`./info/lfs/(objects|locks|verify)(/|\?|$)`)},
}

var learningHints = spec.Learning{Split: SplitForLearning, Needs: learntNeeds, Verb: learntVerb, HasSubresources: true}

// SplitForLearning lets a wildcard stand for tags, and for the branches in a folder. A glob of all branches would hold the main one.
func SplitForLearning(a *protocols.Action) spec.ResourceParts {
	repository, ref, _ := strings.Cut(a.Resource, ":")
	parts := spec.ResourceParts{Stem: a.Resource, ReadScope: repository}
	segments := strings.Split(ref, "/")
	if len(segments) > 2 && segments[1] == "tags" {
		parts.Stem = repository + ":" + spec.FirstSegments(ref, 2)
	} else if len(segments) > 3 {
		parts.Stem = repository + ":" + spec.FirstSegments(ref, 3)
		parts.IsFolder = true
	}
	return parts
}

func learntNeeds(o spec.Observation) []spec.Need {
	if o.BodyMissing && o.Verb != "" && !o.HasBodySummary && strings.HasSuffix(o.Request.Path, "/git-receive-pack") {
		repository, _, _ := strings.Cut(o.Resource, ":")
		return []spec.Need{
			o.Guess("create", repository, protocols.Write, "the refs"),
			o.Guess("update", repository, protocols.Write, "the refs"),
		}
	}
	if !o.Assumed {
		return nil
	}
	if o.Verb == "force-push" && o.Passed {
		o.Verb, o.Effect = "update", protocols.Write
	}
	return []spec.Need{{Action: o.Action, Caveat: "add force-push if history was rewritten, which the recording does not tell"}}
}

// learntVerb allows what only prepares a push by update, since push would stand for deleting too.
func learntVerb(a *protocols.Action) (verb string, ok bool) {
	return "update", a.Prepares != nil && (a.Effect != protocols.Read || a.MustBeListed)
}
