package trace

import (
	"slices"

	"verbot/protocols"
)

// A Detail has the fields of an action that the firewall looks at, and that its JSON leaves out.
type Detail struct {
	// Action is set where the action itself stands nowhere else in the record.
	Action *protocols.Action `json:"action,omitempty"`

	Aliases        []string `json:"aliases,omitempty"`
	MayTouch       []string `json:"reach,omitempty"`
	Within         string   `json:"within,omitempty"`
	Parent         string   `json:"parent,omitempty"`
	Family         string   `json:"family,omitempty"`
	EquivalentVerb string   `json:"akin,omitempty"`
	Prepares       []Detail `json:"options,omitempty"`

	MayTouchAny     bool `json:"anywhere,omitempty"`
	HasSubresources bool `json:"parted,omitempty"`
	UnusualEffect   bool `json:"unusual,omitempty"`
	MustBeListed    bool `json:"explicit,omitempty"`
	Discovery       bool `json:"discovery,omitempty"`
	InStream        bool `json:"no_web,omitempty"`
	// AliasesFromBody says that the action has aliases which are left out, since they are content.
	AliasesFromBody bool `json:"quotes,omitempty"`
	// Unproven says that the action is the mildest that the request could be, which was refused without a proof.
	Unproven bool `json:"unproven,omitempty"`
}

// DetailOf returns an action's detail. Each text in it has been through clean.
func DetailOf(a *protocols.Action, clean func(string) string) Detail {
	each := func(texts []string) []string {
		texts = slices.Compact(slices.Sorted(slices.Values(texts)))
		for i := range texts {
			texts[i] = clean(texts[i])
		}
		return texts
	}
	d := Detail{
		AliasesFromBody: a.AliasesFromBody, MayTouch: each(a.MayTouch), MayTouchAny: a.MayTouchAny,
		Within: clean(a.Within), Parent: clean(a.Parent), HasSubresources: a.HasSubresources,

		Family: clean(a.Family), EquivalentVerb: clean(a.EquivalentVerb), UnusualEffect: a.UnusualEffect, MustBeListed: a.MustBeListed,
		Discovery: a.Discovery, InStream: a.InStream, Prepares: DetailsWithActions(a.Prepares, clean),
	}
	if !a.AliasesFromBody {
		d.Aliases = slices.DeleteFunc(each(a.Aliases), func(alias string) bool { return alias == a.Resource })
	}
	return d
}

// DetailsWithActions returns details that hold their actions.
func DetailsWithActions(actions []protocols.Action, clean func(string) string) (details []Detail) {
	for _, a := range actions {
		d := DetailOf(&a, clean)
		d.Action = &protocols.Action{
			Protocol: a.Protocol, Verb: clean(a.Verb), Resource: clean(a.Resource), Effect: a.Effect, Assumed: a.Assumed,
		}
		details = append(details, d)
	}
	return details
}

// ActionsOf is the opposite of DetailsWithActions.
func ActionsOf(details []Detail) (actions []protocols.Action) {
	for _, d := range details {
		if d.Action != nil {
			actions = append(actions, d.applyTo(*d.Action))
		}
	}
	return actions
}

func (d *Detail) applyTo(a protocols.Action) protocols.Action {
	a.ResourceHints = protocols.ResourceHints{
		Aliases: d.Aliases, AliasesFromBody: d.AliasesFromBody, MayTouch: d.MayTouch, MayTouchAny: d.MayTouchAny,
		Within: d.Within, Parent: d.Parent, HasSubresources: d.HasSubresources,
	}
	a.VerbHints = protocols.VerbHints{
		Family: d.Family, EquivalentVerb: d.EquivalentVerb, UnusualEffect: d.UnusualEffect, MustBeListed: d.MustBeListed,
		Discovery: d.Discovery, InStream: d.InStream, Prepares: ActionsOf(d.Prepares), AsRead: a.AsRead,
	}
	return a
}

// DetailedActions returns a copy of the record's actions, with their details.
func (r *Record) DetailedActions() []protocols.Action {
	actions := slices.Clone(r.Actions)
	for i := range min(len(actions), len(r.Details)) {
		actions[i] = r.Details[i].applyTo(actions[i])
	}
	return actions
}

// A Lock says how the actions of SQL statements depend on whether their connection is kept read-only.
type Lock struct {
	Held bool `json:"held,omitempty"`
	// Without are the actions that count only without the lock. One that is assumed may count with it too.
	Without []Detail `json:"without,omitempty"`
	// With are those that count only with it.
	With []Detail `json:"with,omitempty"`
}

// A Body says what a request had of one.
type Body string

// The kinds of body.
const (
	NoBody  Body = "none"
	Seen    Body = "seen"    // at least its start was looked at
	Unseen  Body = "unseen"  // also used for a flow that was passed without a look
	Message Body = "message" // one message of the request's WebSocket
)

// A Gap is a part of a request that was clipped or masked, or is too odd to be put together again from its record.
type Gap string

// The gaps.
const (
	InPath    Gap = "path"
	InHead    Gap = "head" // the method, the query or a header
	InActions Gap = "actions"
)

// Present stands for the value of a header of which only the presence is recorded.
const Present = "-"

// Full is what "set trace full" adds to the record of a request. Its secrets are masked.
type Full struct {
	Query    string `json:"query,omitempty"`
	Request  Part   `json:"request"`
	Response *Part  `json:"response,omitempty"`
}

// A Part is the header and the body of a request or response.
type Part struct {
	Header map[string][]string `json:"header,omitempty"`
	// Text or Data is the body, with its Content-Encoding undone. Cut says that it is not all of it.
	Text string `json:"text,omitempty"`
	Data []byte `json:"data,omitempty"`
	Cut  bool   `json:"cut,omitempty"`
}
