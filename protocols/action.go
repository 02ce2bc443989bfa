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
	// Assumed says that this is the worst that the request could be, and that nothing milder has been proven.
	Assumed bool `json:"assumed,omitempty"`

	// Aliases are other resources that some servers take Resource for. A rule that restricts one of them
	// restricts the action; a rule that allows one does not allow it.
	Aliases []string `json:"-"`
	// Quotes says that Aliases are taken from the request's content, which no trace may keep.
	Quotes bool `json:"-"`
	// Reach has globs of what else the action may touch, as a list touches its items. They count as Aliases do.
	Reach []string `json:"-"`
	// Anywhere says that the action may touch any resource, whatever Resource says.
	Anywhere bool `json:"-"`
	// Within is a glob of all that the action touches, if that is known. A pattern that holds it covers the action.
	Within string `json:"-"`
	// Parent is the resource of which Resource is a part, as a repository is to a ref. A pattern that matches it covers the action.
	Parent string `json:"-"`
	// Parted says that a colon starts such a part, so that a glob of Reach that has none reaches into no part.
	Parted bool `json:"-"`
	// Options are set where a request only prepares an action that is not known yet, as an upload prepares a push.
	// It gets the mildest verdict that any of them could get.
	Options []Action `json:"-"`
	// Prelude is the read that such a request amounts to, if it changes nothing itself. Where that read is allowed,
	// the user is not asked about this action, but about the one that follows it.
	Prelude *Action `json:"-"`

	// Family is a verb that stands for this one too, as an upload does for its parts.
	Family string `json:"-"`
	// Akin is a verb that does the same by other means. Restricting it restricts the action; listing it grants nothing.
	Akin string `json:"-"`
	// Unusual says that Effect is not the one that Verb usually has, so listing the verb does not grant it.
	Unusual bool `json:"-"`
	// Explicit says that only a rule that lists the verb allows the action.
	Explicit bool `json:"-"`
	// Discovery marks what a client asks before it can do anything. Any allow of the protocol and host passes it.
	Discovery bool `json:"-"`
	// NoWeb says that the action comes in no HTTP request. A rule about whole flows covers it, for want of a web view.
	NoWeb bool `json:"-"`

	// Note says why the action has its effect, where a user who is refused would wonder.
	Note string `json:"-"`
}

func (a Action) String() string {
	verb := a.Verb
	if verb == "" {
		verb = "?"
	}
	return fmt.Sprintf("%s %s %s (%s)", a.Protocol, verb, a.Resource, a.Effect)
}

// IsNamedByMethod reports whether a decoder has no name for the operation, and calls it after the request's method.
// Its verb is then the one that it is akin to, and the request's path says more than the action does.
func (a *Action) IsNamedByMethod() bool {
	return a.Verb != "" && a.Verb == a.Akin && a.Parent == "" && !a.Anywhere
}

// Unusually returns the action with an effect that its verb does not usually have, and the reason for that.
func (a Action) Unusually(effect Effect, why string) Action {
	a.Effect, a.Unusual, a.Note = effect, true, why
	return a
}

// Unclassified returns the action of a request that may do anything to any resource.
func Unclassified(protocol, resource, why string) Action {
	return Action{Protocol: protocol, Resource: resource, Anywhere: true, Note: why}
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
