package aws

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{
	ClaimsAll:        true,
	OperationInQuery: true,
	SampleBodies:     sampleBodies,
	VaryDecoded:      varyDecoded,
	VaryRecorded:     varyRecorded,
}

func sampleBodies(r spec.Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool) {
	if need == protocols.NoBody {
		return []*protocols.Request{req}, false
	}
	summary := r.BodySummary()
	if len(summary) > 0 && strings.HasPrefix(summary[0], "Action=") && req.Header["X-Amz-Target"] == nil {
		return spec.WithBodies(req, "", strings.Join(summary, "&")), false
	}
	samples = append(spec.WithBodies(req, "", ""), req)
	empty := r.Decode(samples[0])[0]
	unread := r.Decode(req)[0]
	bodyNamesOperation := empty.Verb == "" || unread.Verb == ""
	return samples, bodyNamesOperation || empty.Effect != unread.Effect || unread.MayTouchAny && !empty.MayTouchAny
}

// varyDecoded adds the names that a missing body may have held.
func varyDecoded(r spec.Replayer, a protocols.Action, req *protocols.Request) []protocols.Action {
	switch {
	case a.Verb == "" || !req.Partial:
		return nil
	case a.Family == "s3:DeleteObject":
		key, anywhere := a, a
		key.Resource += "/" + spec.Unrecorded
		key.MayTouch = nil
		anywhere.MayTouchAny = true
		return []protocols.Action{a, key, anywhere}
	case !strings.HasPrefix(a.Verb, "s3:") || strings.HasPrefix(req.Path, "/v20180820/"): // the second is S3 Control
		r.Uncertain(spec.WhyNoBody)
		plain := a
		plain.MayTouch = nil
		named := plain
		named.Resource = spec.FirstSegments(a.Resource, 1) + "/" + spec.Unrecorded
		return []protocols.Action{a, plain, named, touchingRegion(plain), touchingRegion(named)}
	}
	return nil
}

func varyRecorded(r spec.Replayer, a protocols.Action, req *protocols.Request) []protocols.Action {
	// The effect of a call to STS depends on whether the policy swaps the keys in its response.
	if operation, isSTS := strings.CutPrefix(a.Verb, "sts:"); isSTS {
		now := r.Decode(&protocols.Request{
			To: req.To, Method: http.MethodPost, Path: "/", Body: []byte("Action=" + operation),
			Header: http.Header{"Authorization": req.Header["Authorization"]},
		})
		if len(now) == 1 && now[0].Verb == a.Verb && !a.UnusualEffect {
			a.Effect = now[0].Effect
		}
	}
	if a.AliasesFromBody {
		r.Uncertain("a rule may name something that its body mentions")
		return []protocols.Action{a, touchingRegion(a)}
	}
	return []protocols.Action{a}
}

// touchingRegion returns an action as it is if its request may mention any resource of its region.
func touchingRegion(a protocols.Action) protocols.Action {
	a.MayTouch = append(slices.Clip(a.MayTouch), spec.FirstSegments(a.Resource, 1)+"/**")
	return a
}
