// Package protocols is the vocabulary that decoders and the firewall share: where a request goes, what it
// does, what a decoder is, and the web view that every HTTP request has. It also has the ways of reading
// a request that decoders have in common. It states facts and decides nothing.
package protocols

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Effect is what an action does to the service. The zero Effect is Unknown.
type Effect uint8

// The effects.
const (
	Unknown     Effect = iota // cannot be classified
	Read                      // changes nothing
	Write                     // adds or changes something
	Destructive               // removes something
	Secret                    // hands over a stored secret or a live credential
)

var effectNames = []string{"unknown", "read", "write", "destructive", "secret"}

func (e Effect) String() string {
	if int(e) >= len(effectNames) {
		e = Unknown
	}
	return effectNames[e]
}

// MarshalText returns the effect's name.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads an effect's name, in any letter case.
func (e *Effect) UnmarshalText(text []byte) error {
	i := slices.Index(effectNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%q is not an effect", text)
	}
	*e = Effect(i)
	return nil
}

// An Action is one thing that a request asks a service to do.
type Action struct {
	Protocol string `json:"protocol"`
	// Verb is empty when it cannot be determined.
	Verb     string `json:"verb"`
	Resource string `json:"resource"`
	Effect   Effect `json:"effect"`
	// Assumed marks the worst that the request could be, where nothing milder has been proven.
	Assumed bool `json:"assumed,omitempty"`
	// Note says why the action has its effect, where a user who is refused would wonder.
	Note string `json:"-"`

	// Most actions need no hints.
	ResourceHints `json:"-"`
	VerbHints     `json:"-"`
}

// ResourceHints tell the firewall how a rule's pattern applies to an action, where matching its Resource is not enough.
type ResourceHints struct {
	// Aliases are other names that some servers take the resource for. A deny or an ask on one of them
	// applies to the action; an allow does not.
	Aliases []string
	// AliasesFromBody marks aliases that come from the request's content, which no trace may keep.
	AliasesFromBody bool
	// MayTouch has globs of other resources that the action may touch, as a list touches its items. They count as aliases do.
	MayTouch []string
	// MayTouchAny marks an action that may touch any resource at all.
	MayTouchAny bool
	// Within is a glob of all that the action touches, if that is known. A pattern that contains it covers the action.
	Within string
	// Parent is the resource that this one is part of, as a ref is of a repository. A pattern that matches it covers the action.
	Parent string
	// HasSubresources marks resources such as repo:ref. A glob in MayTouch without a colon then matches the repository only.
	HasSubresources bool
}

// VerbHints tell the firewall how a rule's list applies to an action, where matching its Verb and Effect is not enough.
type VerbHints struct {
	// Family is a verb that stands for this one too, as an upload does for its parts.
	Family string
	// EquivalentVerb does the same by other means. A deny or an ask that lists it applies to the action; an allow does not.
	EquivalentVerb string
	// UnusualEffect marks an effect that the verb does not usually have, so that listing the verb does not allow the action.
	UnusualEffect bool
	// MustBeListed marks an action that only a rule which lists its verb allows.
	MustBeListed bool
	// Discovery marks what a client must ask before it can do anything. Any allow of the protocol and host passes it.
	Discovery bool
	// InStream marks an action that comes in no HTTP request. It has no web view, so a rule about whole connections covers it.
	InStream bool

	// Prepares lists the actions that may follow, where a request only prepares one, as an upload prepares a push.
	// The request gets the mildest verdict that any of them could get.
	Prepares []Action
	// AsRead is the read that such a request amounts to, if it changes nothing itself. Where that read is allowed,
	// the user is asked about the action that follows, and not about this one.
	AsRead *Action
}

func (a Action) String() string {
	verb := a.Verb
	if verb == "" {
		verb = "?"
	}
	return fmt.Sprintf("%s %s %s (%s)", a.Protocol, verb, a.Resource, a.Effect)
}

// IsNamedByMethod reports whether a decoder has no name for the operation, and calls it after the request's method.
// Its verb is then its own EquivalentVerb, and the request's path says more than the action does.
func (a *Action) IsNamedByMethod() bool {
	return a.Verb != "" && a.Verb == a.EquivalentVerb && a.Parent == "" && !a.MayTouchAny
}

// WithUnusualEffect returns the action with an effect that its verb does not usually have, and the reason for that.
func (a Action) WithUnusualEffect(effect Effect, why string) Action {
	a.Effect, a.UnusualEffect, a.Note = effect, true, why
	return a
}

// Unclassified returns the action of a request that may do anything to any resource.
func Unclassified(protocol, resource, why string) Action {
	return Action{Protocol: protocol, Resource: resource, Note: why, ResourceHints: ResourceHints{MayTouchAny: true}}
}

// InProtocol sets the protocol of each action, and returns them.
func InProtocol(protocol string, actions []Action) []Action {
	for i := range actions {
		actions[i].Protocol = protocol
	}
	return actions
}

// Verbs has a protocol's verbs, each with its usual effect.
type Verbs map[string]Effect

// Names returns the verbs, sorted.
func (v Verbs) Names() []string { return slices.Sorted(maps.Keys(v)) }
