package proxy

import (
	"fmt"

	"verbot/protocols"
)

// A Reading is what one decoder makes of a request.
type Reading struct {
	// Actions are nil if it does not claim it.
	Actions []protocols.Action
	// Yields is that of its claim.
	Yields bool
}

// JudgeReadings is Judge for a request that has already been decoded, as a recorded one has.
func (p *Policy) JudgeReadings(r *protocols.Request, readings []Reading) Judgement {
	var firm, yielding []protocols.Action
	for _, reading := range readings {
		if reading.Yields {
			yielding = append(yielding, reading.Actions...)
		} else {
			firm = append(firm, reading.Actions...)
		}
	}
	return p.weigh(r, firm, yielding)
}

// Decode returns what a protocol's decoder makes of a request, or nil if it does not claim it.
func (p *Policy) Decode(protocol string, r *protocols.Request) (actions []protocols.Action) {
	defer func() {
		if v := recover(); v != nil { // no rule allows this, as none would live
			actions = []protocols.Action{{Protocol: protocol, Resource: "?", Anywhere: true, Explicit: true, Note: fmt.Sprintf("verbot failed to decode it (%v)", v)}}
		}
	}()
	if decoder := p.Decoders[protocol]; decoder.Recognise(r).Mine {
		return decoder.Decode(r)
	}
	return nil
}

// Source returns where the rule that decided stands, or the name of the built-in check that did.
func (j Judgement) Source() string { return ruleOf(j.Decision) }
