package spec

import (
	"strings"

	"verbot/protocols"
)

// Learning tells verbot learn how to write the narrowest rules for a protocol's actions. Every field is optional:
// by default, each resource is named in full, reads are allowed by read-only and the rest by their verbs.
type Learning struct {
	// Split says where a wildcard may start in an action's resource.
	Split func(*protocols.Action) ResourceParts
	// Needs returns what has to be allowed for a recorded action, or nil for the action as it is. A decoder assumes the worst
	// of what it has not seen, and a policy that allowed the worst would be too wide.
	Needs func(Observation) []Need

	// Verb returns the verb to allow for an action, where that is not the default.
	Verb func(*protocols.Action) (verb string, ok bool)
	// VerbPrefix goes before a verb that a rule's list would read as something else.
	VerbPrefix string
	// WildcardVerb stands for many verbs in an allow rule, and so is never written.
	WildcardVerb string
	// Unsafe returns why no rule may be written for an action, or "".
	Unsafe func(*protocols.Action) string
	// Caveat returns what else the rule for an action allows, for its comment, or "".
	Caveat func(*protocols.Action) string

	// Exclusive says that the protocol's hosts speak no other, so that a guess at another could only loosen their rules.
	Exclusive bool
	// HasSubresources says that a verb on a resource also covers its parts, such as a repository's refs.
	HasSubresources bool
	// HasHostWideActions says that some ordinary actions name no resource, so that only a rule with no pattern allows them.
	HasHostWideActions bool
	// ReadsAreHostWide keeps reads allowed on the whole host even where the recording refused one.
	ReadsAreHostWide bool
	// OpensWithPlainPost says that a session's first request looks like any POST, and needs no web rule of its own.
	OpensWithPlainPost bool
	// PresetCredentials has, by a preset's name, credentials that only it brings. A recording that used one needs the preset.
	PresetCredentials map[string][]string
}

// ResourceParts divide a resource for the rules that are learnt from it.
type ResourceParts struct {
	// Stem is the start that is never generalised: a namespace and a kind, a bucket, a repository. Unless it is all
	// of the resource, one separator follows it.
	Stem string
	// ReadScope is the pattern on which reads are allowed together, or "" for the whole host.
	ReadScope string
	// IsFolder says that Stem is a folder in a collection, and not a whole one, so that a wildcard below it may stand for what is
	// destroyed.
	IsFolder bool
	// NameIsUnknown says that the action is on something below its resource: the server chose the name, or the body was not recorded.
	NameIsUnknown bool
}

// FirstSegments returns up to n segments from the start of a resource.
func FirstSegments(resource string, n int) string {
	segments := strings.Split(resource, "/")
	return strings.Join(segments[:min(n, len(segments))], "/")
}

// An Observation is one action of a recording.
type Observation struct {
	protocols.Action
	// Request is nil for a stream protocol.
	Request *protocols.Request
	// Passed says that the request went through when it was recorded.
	Passed bool
	// BodyMissing says that the decoder needs the body, and has not seen it either then or now.
	BodyMissing    bool
	HasBodySummary bool
}

// A Need is an action that a learnt policy has to allow.
type Need struct {
	protocols.Action
	// Caveat says what the recording does not tell about it.
	Caveat string
}

// Guess returns the need of a plain action in the observation's protocol. missing is what the recording does not hold.
func (o Observation) Guess(verb, resource string, effect protocols.Effect, missing string) Need {
	return Need{
		Action: protocols.Action{Protocol: o.Protocol, Verb: verb, Resource: resource, Effect: effect},
		Caveat: "the recording does not hold " + missing,
	}
}
