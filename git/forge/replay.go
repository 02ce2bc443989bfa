package forge

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{
	OperationInQuery: true, // as in GraphQL
	ParamValues: func([]string) []string {
		return []string{"false", "/merge", "refs/" + spec.Unrecorded, "refs/tags/" + spec.Unrecorded, "refs/replace/" + spec.Unrecorded}
	},
	SampleBodies: sampleBodies,
	VaryDecoded:  varyUnrecordedRef,
}

func sampleBodies(r spec.Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool) {
	samples = []*protocols.Request{req}
	if need == protocols.WholeBody {
		samples = append(spec.WithBodies(req, "application/json", "{}"), req)
		openEnded = r.Decode(samples[0])[0].Verb == "" // it is GraphQL
	}
	return append(samples, r.MethodOverrides(req)...), openEnded
}

// varyUnrecordedRef adds the ref that a missing body may have named.
func varyUnrecordedRef(r spec.Replayer, a protocols.Action, req *protocols.Request) []protocols.Action {
	if a.Verb == "" || a.Parent != "" || !req.Partial || r.Recognise(req).Body != protocols.WholeBody {
		return nil
	}
	onRef := a
	onRef.Parent = a.Resource
	onRef.Resource += ":refs/" + spec.Unrecorded
	return []protocols.Action{a, onRef}
}
