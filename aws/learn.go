package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Proves: isOwnAPI},
	{Header: protocols.LazyRegexp(`^X-Amz-Target: |^Authorization: AWS4-`)},
	{Target: protocols.LazyRegexp(`[?&](X-Amz-Credential=|x-id=[A-Z][a-z]+[A-Z])`)},
}

// isOwnAPI reports whether a request goes to one of AWS's own APIs, and not to something that a customer runs there.
func isOwnAPI(r *protocols.Request) bool {
	host := r.To.Host
	if strings.Contains(host, ".execute-api.") || strings.Contains(host, ".lambda-url.") {
		return false
	}
	inDomain := slices.ContainsFunc(Domains(), func(domain string) bool { return strings.HasSuffix(host, "."+domain) })
	return inDomain && !Decoder{}.Recognise(r).Yields
}

var learningHints = spec.Learning{Split: splitForLearning, Needs: learntNeeds, Verb: learntVerb, Exclusive: true}

// splitForLearning keeps the region and the first name, such as a bucket's.
func splitForLearning(a *protocols.Action) spec.ResourceParts {
	parts := spec.ResourceParts{Stem: spec.FirstSegments(a.Resource, 2), ReadScope: a.Resource, NameIsUnknown: a.Within == a.Resource+"/**"}
	if strings.Contains(a.Resource, "/") || parts.NameIsUnknown {
		parts.ReadScope = parts.Stem + "/**"
	}
	return parts
}

func learntNeeds(o spec.Observation) []spec.Need {
	switch {
	case !o.BodyMissing:
		return nil
	case o.Verb != "" && !strings.HasPrefix(o.Verb, "s3:") && !strings.Contains(o.Resource, "/"):
		need := o.Guess(o.Verb, o.Resource, o.Effect, "the names")
		need.Within = o.Resource + "/**"
		return []spec.Need{need}
	case o.Family == "s3:DeleteObject" && o.Verb != o.Family:
		need := spec.Need{Action: o.Action, Caveat: "the recording does not hold the keys"}
		need.MayTouchAny = false
		need.MayTouch = nil
		need.Within = o.Resource + "/**"
		return []spec.Need{need}
	}
	return nil
}

func learntVerb(a *protocols.Action) (verb string, ok bool) {
	switch {
	case a.Within == a.Resource+"/**" && !strings.Contains(a.Resource, "/"):
		return a.Verb, true // on a whole region, read-only would open every bucket
	case a.Effect == protocols.Read && !a.MustBeListed, a.Verb == "", a.UnusualEffect:
		return "", false
	}
	return a.Family, a.Family != "" // whether an upload comes in parts depends on its size
}
