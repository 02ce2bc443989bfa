package spec

import (
	"context"

	"verbot/protocols"
	"verbot/protocols/survey"
	"verbot/swap"
)

// Auditing is how verbot audit and verbot doctor ask a protocol's services about a credential. Every field is optional.
type Auditing struct {
	// Auditor returns the auditor of a survey's credential, or nil if that is not the protocol's own.
	// It must not use the survey's secrets before one of the auditor's functions is called.
	Auditor func(*Config, *survey.Survey) *survey.Auditor
	// Checked returns the credentials that verbot doctor checks, given those so far.
	Checked func(*Config, []swap.Credential) []swap.Credential

	// A plain token may be for any service. AuditKnownHost audits it at a host that the protocol knows by name, and AuditToken
	// at one whose responses show it to be the protocol's. Each returns survey.ErrOtherService to leave the host to the others.
	AuditKnownHost, AuditToken func(context.Context, *survey.Survey, survey.Site) error
	// TrialRequests returns what to try a token with at an endpoint, in turn, or nil. wellKnown says that it knows the host by name.
	TrialRequests func(*Config, *survey.Survey, protocols.Endpoint) (requests []survey.TrialRequest, wellKnown bool)

	// VerbIsInBody reports whether an action that was decoded from a request's head alone stands for verbs that only the body names.
	VerbIsInBody func(*protocols.Request, protocols.Action) bool
}
