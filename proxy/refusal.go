package proxy

import (
	"errors"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/protocols"
)

const ruleHeader = "Verbot-Rule"

// What stands in place of a rule when a built-in check refuses.
const (
	byAmbiguity  = "ambiguous-request"
	byBug        = "internal-error"
	byCredential = "credential"
	byInjection  = "injection"
	byLimit      = "limit"
	byPause      = "pause"
	byTrace      = "trace"
	byTripwire   = "tripwire"
)

func refuse(by, reason string) *judge.Refusal {
	return &judge.Refusal{Decision: firewall.Decision{Reason: reason}, By: by}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*judge.Refusal](err)
	return ok
}

// asRefusal turns a decoder's objection into a refusal, and leaves any other error as it is.
func asRefusal(err error) error {
	if objection, ok := errors.AsType[*protocols.RefusalError](err); ok {
		return refuse(objection.By, objection.Reason)
	}
	return err
}
