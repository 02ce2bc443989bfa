package proxy

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"

	"verbot/internal/trace"
	"verbot/protocols"
)

var errUnrecorded = refuse(byTrace, "it may change something, and cannot be recorded, since the trace cannot be written")

func changes(actions []protocols.Action) bool {
	return slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
}

// recordIntent puts a write in the trace before it is forwarded, so that no crash can hide it.
func (x *exchange) recordIntent() error {
	actions := x.judgement.Actions
	mayInfer := actions[0].Protocol == protocols.WebProtocol && x.req.Method == http.MethodPost && x.upstream.isModel(x.req.To)
	if !changes(actions) || mayInfer {
		return nil
	}
	intent := intentOf(&x.record)
	x.complete(intent)
	if x.plan != nil {
		intent.Credentials = x.plan.Credentials()
	}
	return x.proxy.keepIntent(x.upstream.Policy, intent)
}

// recordIntent does the same for a flow that is not read, which may do anything.
func (t *triage) recordIntent() error {
	intent := intentOf(&t.record)
	t.describe(intent)
	return t.proxy.keepIntent(t.upstream.Policy, intent)
}

// intentOf gives a record an id, and returns a copy that has it too.
func intentOf(r *trace.Record) *trace.Record {
	r.ID = strconv.FormatUint(rand.Uint64(), 36)
	intent := *r
	intent.Kind = trace.Intent
	return &intent
}

func (p *Proxy) keepIntent(policy *Policy, intent *trace.Record) error {
	if p.keep(policy, intent, nil) != nil {
		return errUnrecorded
	}
	return nil
}
