package replay

import (
	"slices"

	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// A replayer is one protocol's part in an evaluation. It implements spec.Replayer.
type replayer struct {
	*evaluation
	name  string
	hints spec.Replay
}

func (e *evaluation) replayer(protocol string) *replayer {
	r := &replayer{evaluation: e, name: protocol}
	if p := builtin.Protocols.Named(protocol); p != nil { // a trace may name any
		r.hints = p.Replay
	}
	return r
}

func (r *replayer) Recognise(req *protocols.Request) protocols.Claim {
	return r.policy.Decoders.HTTP[r.name].Recognise(req)
}

func (r *replayer) Decode(req *protocols.Request) []protocols.Action {
	return r.policy.Decode(r.name, req)
}

func (r *replayer) StreamVerdict(actions []protocols.Action) firewall.Verdict {
	return r.policy.DecideStream(r.to, actions).Verdict
}

func (r *replayer) BodySummary() []string { return r.Record.BodySummary }

func (r *replayer) Logged() *spec.LoggedRequest { return r.logged }

func (r *replayer) AnyAction() []protocols.Action {
	return slices.Concat(r.anyActionScenarios(r.name)...)
}

// varyBy is vary with one of the protocol's hints, which may be nil.
func (r *replayer) varyBy(
	hint func(spec.Replayer, protocols.Action, *protocols.Request) []protocols.Action, actions []protocols.Action, req *protocols.Request,
) [][]protocols.Action {
	if hint == nil {
		return r.vary(actions, nil)
	}
	return r.vary(actions, func(a protocols.Action) []protocols.Action {
		if alternatives := hint(r, a, req); alternatives != nil {
			return alternatives
		}
		return []protocols.Action{a}
	})
}
