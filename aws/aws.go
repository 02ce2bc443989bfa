// Package aws decodes requests to AWS and to servers that imitate it. It names the operation that the service
// would run, on each of AWS's wire protocols, and takes the effect from a generated table.
package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// Name is the name that rules and actions use.
const Name = "aws"

// A Decoder is a protocols.HTTPDecoder. Its zero value is ready for use.
type Decoder struct {
	// SwapsKeys reports whether the keys that STS issues at an endpoint reach the guest as placeholders. It may be nil.
	SwapsKeys func(protocols.Endpoint) bool
	Servers   Servers
}

// verbNames returns SIGNINGNAME:Operation for the service that a glob starts with, or else for all.
func verbNames(glob string) (verbs []string) {
	prefix, _, _ := strings.Cut(strings.ToLower(glob), ":")
	about := services().bySigningName[prefix]
	if about == nil {
		about = services().all
	}
	for _, s := range about {
		verbs = append(verbs, s.verbs()...)
	}
	slices.Sort(verbs)
	return slices.Compact(verbs)
}

// Recognise claims every request. Under AWS's domains, it yields the hosts that are not AWS's APIs, such as
// an EKS cluster's.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	c := newCall(r)
	deletes := c.query.Has("delete") && c.isS3()
	changesRecords := c.wire == restXML && strings.HasSuffix(strings.TrimSuffix(r.Path, "/"), "/rrset") && !c.isS3()
	claim := protocols.Claim{Recognised: true, Yields: c.host.official && c.host.services == nil}
	switch {
	case c.err != nil:
	case c.isFormUpload():
		claim.Body = protocols.BodyStart
	case c.isRPC(), deletes, changesRecords, c.namesModelInBody():
		claim.Body = protocols.WholeBody
	}
	return claim
}

// Decode returns an action for each thing that the operation names, and two where a write returns a secret.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	c := newCall(r)
	actions, err := d.decode(c)
	if err != nil {
		actions = []protocols.Action{protocols.Unclassified(Name, c.region, err.Error())}
	}
	if r.Upgrade() != "" {
		for i, a := range actions {
			actions[i] = a.WithUnusualEffect(protocols.Unknown, protocols.ErrUpgrade.Error())
		}
	}
	return protocols.InProtocol(Name, actions)
}

func (d Decoder) decode(c *call) (actions []protocols.Action, err error) {
	var found []match
	switch {
	case c.err != nil:
		return nil, c.err
	case c.isS3():
		c.placeBucket(d.Servers)
		actions, err = c.s3Readings()
		if err == nil {
			c.otherReadings(actions)
		}
		return actions, err
	case c.wire == jsonWire || c.wire == cborWire:
		found, err = c.targeted()
	case c.isRPC():
		found, err = c.queried()
	default:
		c.services = slices.DeleteFunc(slices.Clone(c.services), func(s *service) bool { return s.name == "s3" })
		found, err = c.rest()
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return d.unlisted(c)
	}
	for i, m := range found {
		if !slices.ContainsFunc(found[:i],
			func(twin match) bool { return twin.verb() == m.verb() && slices.Equal(twin.effects, m.effects) }) {
			actions = append(actions, d.actions(c, m)...)
		}
	}
	return actions, nil
}

// issuesKeys are the operations that trade the caller's keys for others, and do nothing else.
var issuesKeys = []string{"sts:AssumeRole", "sts:GetSessionToken", "sts:GetFederationToken"}

// families has the verbs outside S3 that IAM counts as another.
var families = map[string]string{"bedrock:CreateInference": "bedrock:InvokeModel"}

func (d Decoder) actions(c *call, m match) (actions []protocols.Action) {
	effects := m.effects
	if slices.Contains(issuesKeys, m.verb()) && d.SwapsKeys != nil && d.SwapsKeys(c.To) {
		effects = []protocols.Effect{protocols.Read}
	}
	resources := c.resources(m, effects[0])
	for _, effect := range effects {
		for _, a := range resources {
			a.Verb, a.Effect, a.Family = m.verb(), effect, families[m.verb()]
			if effect == protocols.Unknown {
				a.Note = "it runs what the caller sends, so it needs a rule that lists it"
			}
			actions = append(actions, a)
		}
	}
	return c.refine(m.operation, actions)
}
