package k8s

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{ClaimsAll: true, ParamValues: sampleParamValues, SampleBodies: sampleBodies, VaryDecoded: varyLoggedPatch}

func sampleParamValues(names []string) []string {
	if slices.Contains(names, "fieldSelector") {
		return []string{"metadata.name=" + spec.Unrecorded}
	}
	return nil
}

func sampleBodies(r spec.Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool) {
	const (
		dryRun  = `{"dryRun":["All"],"deleteOptions":{"dryRun":["All"]}}`
		running = `{"spec":{"replicas":1}}`
		stopped = `{"spec":{"replicas":0}}`
	)
	mediaType := req.Header.Get("Content-Type")
	if !strings.HasPrefix(strings.ToLower(mediaType), "application/apply-patch") {
		mediaType = "application/json"
	}
	with := func(bodies ...string) []*protocols.Request { return spec.WithBodies(req, mediaType, bodies...) }
	named := func(name string) string {
		quoted, _ := json.Marshal(name) // a string always can be
		return `{"metadata":{"name":` + string(quoted) + `}}`
	}
	logged := r.Logged()
	removes := req.Method == http.MethodDelete || strings.HasSuffix(req.Path, "/eviction")
	switch {
	case need == protocols.NoBody:
		samples = []*protocols.Request{req}
	case removes && slices.Contains(r.BodySummary(), summaryDryRun):
		samples = with(dryRun)
	case removes && (slices.Contains(r.BodySummary(), summaryNoDryRun) || logged != nil):
		samples = with("{}")
	case removes:
		samples = with("{}", dryRun)
	case req.Method == http.MethodPost && logged != nil && logged.ObjectName != "":
		samples = with(named(logged.ObjectName))
	case req.Method == http.MethodPost:
		samples = with("{}", named(spec.Unrecorded))
	default:
		samples = append(with(running, stopped), req)
	}
	return samples, false
}

// varyLoggedPatch adds the server-side apply that a patch in an audit log may be, since the log has no media types.
func varyLoggedPatch(r spec.Replayer, a protocols.Action, req *protocols.Request) []protocols.Action {
	if a.Verb != "patch" || r.Logged() == nil {
		return nil
	}
	// An apply has to name its manager, and its object's kind.
	mayBeObject := req.Partial || protocols.JSON(req.Body).Get("kind") != nil
	if !mayBeObject || !strings.Contains(req.Query, "fieldManager=") {
		return nil
	}
	r.Uncertain("an audit log does not say whether a patch is an apply")
	apply := a
	apply.EquivalentVerb = "create"
	return []protocols.Action{a, apply}
}
