package spec

import (
	"io"
	"iter"
	"time"

	"verbot/firewall"
	"verbot/protocols"
)

// Unrecorded stands for text that a recording does not hold. It is valid wherever a name is, and no rule spells it.
// Replay tries an action that has it against each rule that could match.
const Unrecorded = "zq9unrecorded9qz"

// WhyNoBody is the usual reason for an undecided verdict.
const WhyNoBody = "its body was not recorded"

// Replay tells verbot replay what a request may have been. Replay judges each possibility, and gives a verdict only if
// all get the same. Every field is optional: by default, a request whose body is missing may have been any action.
type Replay struct {
	// ClaimsAll says that the decoder claims every request to its hosts, whatever the path.
	ClaimsAll bool
	// ClaimsByBody says that the body alone may make a request the decoder's.
	ClaimsByBody bool
	// LearnsFromServer says that recorded actions hold what no request shows, so that they are better than decoding again.
	LearnsFromServer bool

	// ParamValues returns a value of each kind that the decoder tells from an ordinary one, for parameters of which only the names
	// are known.
	ParamValues func(names []string) []string
	// OperationInQuery says that the value of any parameter may name the operation.
	OperationInQuery bool
	// SampleBodies returns the request with a body of each kind that the decoder tells apart, the likeliest first.
	// The request itself, which is Partial, stands for a body that cannot be read. openEnded says that the samples do not stand for all.
	SampleBodies func(r Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool)

	// VaryDecoded returns what an action may have been that has just been decoded, and VaryRecorded the same for one
	// that the trace holds. The likeliest comes first. Nil stands for the action alone.
	VaryDecoded, VaryRecorded func(r Replayer, a protocols.Action, req *protocols.Request) []protocols.Action
	// VaryLocked returns each list of actions that a run of statements may amount to, where that depends on whether
	// the policy keeps the connection read-only.
	VaryLocked func(r Replayer, run protocols.Batch) [][]protocols.Action
}

// A Replayer is what a protocol may ask while one recorded item is replayed.
type Replayer interface {
	// Recognise and Decode run the protocol's decoder under the new policy. Decode returns nil for a request that it does not claim.
	Recognise(*protocols.Request) protocols.Claim
	Decode(*protocols.Request) []protocols.Action
	// StreamVerdict returns the new policy's verdict on actions of a stream protocol.
	StreamVerdict([]protocols.Action) firewall.Verdict

	// BodySummary is what Evidence.SummarizeBody has returned, for this protocol or another.
	BodySummary() []string
	// Logged is nil unless the item is from a ServerLog.
	Logged() *LoggedRequest
	// MethodOverrides returns the request as it is if its unseen body names another method, or nil if the body cannot.
	MethodOverrides(*protocols.Request) []*protocols.Request
	// AnyAction returns actions that together stand for any of the protocol's.
	AnyAction() []protocols.Action

	// Uncertain gives the reason that the user is told if the possibilities get different verdicts. The first reason counts.
	Uncertain(why string)
}

// WithBodies returns a copy of a request for each body, with their media type unless that is empty.
func WithBodies(req *protocols.Request, mediaType string, bodies ...string) (samples []*protocols.Request) {
	for _, body := range bodies {
		sample := *req
		sample.Header = req.Header.Clone()
		sample.Body = []byte(body)
		sample.Partial = false
		if mediaType != "" {
			sample.Header.Set("Content-Type", mediaType)
		}
		samples = append(samples, &sample)
	}
	return samples
}

// A ServerLog is a format in which a protocol's servers log their requests. It names no host.
type ServerLog struct {
	// Name is as in "a Kubernetes audit log".
	Name string
	// Find returns the offset of the first mark of the format in the start of a file, or -1.
	Find func(start []byte) int
	// Read yields the requests of a file, whose start is still to be read from in. It carries on after an error
	// of which trace.IsSkipped holds. Any other is the last thing yielded.
	Read func(in io.Reader, start []byte, name string) iter.Seq2[*LoggedRequest, error]
	// PathPrefix returns the path below which the policy's credentials reach the server at an endpoint.
	PathPrefix func(cfg *Config, server protocols.Endpoint) string
}

// A LoggedRequest is one entry of a ServerLog. It is Partial if the log does not hold its body.
type LoggedRequest struct {
	protocols.Request
	Time   time.Time
	Status int
	// ObjectName is the name that the server has taken from the body, if the log has it.
	ObjectName string
}
