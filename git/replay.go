package git

import (
	"fmt"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{
	LearnsFromServer: true,
	SampleBodies:     sampleBodies,
	VaryDecoded:      varyUnprovenPush,
	VaryRecorded:     varyUnprovenPush,
}

func sampleBodies(r spec.Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool) {
	summary := r.BodySummary()
	switch {
	case need == protocols.NoBody:
		return []*protocols.Request{req}, false
	case need == protocols.WholeBody: // Git LFS
		return append(spec.WithBodies(req, "", `{"operation":"download"}`, `{"operation":"upload"}`, `{"force":true}`), req), false
	case len(summary) > 0 && summary[0] == summaryPackets:
		return spec.WithBodies(req, "", samplePush(summary[1:]...)), false
	}
	const ref = "refs/" + spec.Unrecorded
	return spec.WithBodies(req, "",
		samplePush(summaryMove+ref), samplePush(summaryCreate+ref), samplePush(summaryDelete+ref), samplePush(), "none of git's"), false
}

// samplePush returns the start of a push that has the commands of a summary.
func samplePush(summary ...string) string {
	var body strings.Builder
	for _, command := range summary {
		oldDigit, newDigit := "1", "2"
		if strings.HasPrefix(command, summaryCreate) {
			oldDigit = "0"
		} else if strings.HasPrefix(command, summaryDelete) {
			newDigit = "0"
		}
		_, ref, _ := strings.Cut(command, " ")
		line := strings.Repeat(oldDigit, 40) + " " + strings.Repeat(newDigit, 40) + " " + ref
		fmt.Fprintf(&body, "%04x%s", len(line)+4, line)
	}
	return body.String() + "0000"
}

// varyUnprovenPush returns what a ref's update may be, where it is not known whether it is forced.
func varyUnprovenPush(r spec.Replayer, a protocols.Action, _ *protocols.Request) []protocols.Action {
	if !a.Assumed {
		return nil
	}
	if a.Verb == "" { // its list of refs was cut short
		r.Uncertain(spec.WhyNoBody)
		return r.AnyAction()
	}
	r.Uncertain("it is not known whether the push was forced")
	forced, forward := a, a
	forced.Verb, forced.Effect = "force-push", protocols.Destructive
	forward.Verb, forward.Effect = "update", protocols.Write
	if a.Verb == forward.Verb {
		forward.Assumed = false
		return []protocols.Action{forward, forced}
	}
	return []protocols.Action{forced, forward}
}
