package k8s

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Target: protocols.LazyRegexp(`/apis/(apps|batch|autoscaling|policy|[a-z.]+\.k8s\.io)/v\d\w*(/|\?|$)`)},
	{Target: protocols.LazyRegexp(`/api/v1/namespaces/[^/]+/` +
		`(pods|configmaps|secrets|serviceaccounts|persistentvolumeclaims|replicationcontrollers)(/|\?|$)`)},
	{
		Target: protocols.LazyRegexp(`/(apis?|version)(/|\?|$)`),
		Header: protocols.LazyRegexp(`^User-Agent: (kubectl|[Hh]elm)/|^Kubectl-Command: `),
	},
	{Weak: true, Target: protocols.LazyRegexp(`^/api/v1/(namespaces|nodes|pods|configmaps|persistentvolumes)(/|\?|$)`)},
	{Weak: true, Target: protocols.LazyRegexp(`^/apis(\?|$)`)},
}

var learningHints = spec.Learning{Split: splitForLearning, Needs: learntNeeds, Exclusive: true}

// splitForLearning keeps the namespace and the kind, and allows reads by the namespace.
func splitForLearning(a *protocols.Action) spec.ResourceParts {
	parts := spec.ResourceParts{
		Stem:          spec.FirstSegments(a.Resource, 2),
		NameIsUnknown: a.Verb == "create" && a.Within == a.Resource+"/*",
	}
	switch namespace := spec.FirstSegments(a.Resource, 1); namespace {
	case "": // a path outside the resources
		parts.ReadScope = a.Resource
	case "_": // all of it would hold each list across namespaces
		parts.ReadScope = parts.Stem + "/**"
	default:
		parts.ReadScope = namespace + "/**"
	}
	return parts
}

func learntNeeds(o spec.Observation) []spec.Need {
	if o.BodyMissing && o.Verb == "create" && o.Within != "" {
		return []spec.Need{{Action: o.Action, Caveat: "the recording does not hold the names"}}
	}
	return nil
}
