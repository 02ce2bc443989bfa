package judge

import (
	"fmt"

	"verbot/protocols"
)

// A Decoded is what one decoder makes of a request.
type Decoded struct {
	// Actions are nil if it does not claim it.
	Actions []protocols.Action
	// Yields is that of its claim.
	Yields bool
}

// DecideDecoded is Decide for a request that has already been decoded, as a recorded one has.
func (j *Judge) DecideDecoded(r *protocols.Request, decoded []Decoded) Result {
	var firm, yielding []protocols.Action
	for _, one := range decoded {
		if one.Yields {
			yielding = append(yielding, one.Actions...)
		} else {
			firm = append(firm, one.Actions...)
		}
	}
	return j.decideClaimed(r, firm, yielding)
}

// Decode returns what a protocol's decoder makes of a request, or nil if it does not claim it.
func (j *Judge) Decode(protocol string, r *protocols.Request) (actions []protocols.Action) {
	defer func() {
		if v := recover(); v != nil { // no rule allows this, as none would live
			actions = []protocols.Action{{
				Protocol: protocol, Resource: "?", Note: fmt.Sprintf("verbot failed to decode it (%v)", v),
				ResourceHints: protocols.ResourceHints{MayTouchAny: true},
				VerbHints:     protocols.VerbHints{MustBeListed: true},
			}}
		}
	}()
	if decoder := j.Decoders.HTTP[protocol]; decoder.Recognise(r).Recognised {
		return decoder.Decode(r)
	}
	return nil
}

// Source returns where the rule that decided stands, or the name of the built-in check that did.
func (r Result) Source() string { return SourceOf(r.Decision) }
