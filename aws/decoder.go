// Package aws decodes requests to AWS and to AWS-compatible servers. It names the operation that the service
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
	Servers   S3Servers
}

// verbNames returns SIGNINGNAME:Operation for the service that a glob starts with, or else for all.
func verbNames(glob string) (verbs []string) {
	prefix, _, _ := strings.Cut(strings.ToLower(glob), ":")
	matching := services().bySigningName[prefix]
	if matching == nil {
		matching = services().all
	}
	for _, s := range matching {
		verbs = append(verbs, s.verbs()...)
	}
	slices.Sort(verbs)
	return slices.Compact(verbs)
}

// Recognise claims every request. Under AWS's domains, it yields the hosts that are not AWS's APIs, such as
// an EKS cluster's.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	c := newAPIRequest(r)
	deletes := c.query.Has("delete") && c.isS3()
	changesRecords := c.wire == restXML && strings.HasSuffix(strings.TrimSuffix(r.Path, "/"), "/rrset") && !c.isS3()
	claim := protocols.Claim{Recognised: true, Yields: c.host.isAWS && c.host.services == nil}
	switch {
	case c.err != nil:
	case c.isFormUpload():
		claim.Body = protocols.BodyStart
	case c.isRPC(), deletes, changesRecords, c.namesModelInBody():
		claim.Body = protocols.WholeBody
	}
	return claim
}

// Decode returns an action for each resource that the operation names, and two where a write returns a secret.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	c := newAPIRequest(r)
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

func (d Decoder) decode(c *apiRequest) (actions []protocols.Action, err error) {
	var found []operationMatch
	switch {
	case c.err != nil:
		return nil, c.err
	case c.isS3():
		c.findBucketInHost(d.Servers)
		actions, err = c.decodeS3()
		if err == nil {
			c.addPossibleBuckets(actions)
		}
		return actions, err
	case c.wire == jsonWire || c.wire == cborWire:
		found, err = c.matchTarget()
	case c.isRPC():
		found, err = c.matchQueryAction()
	default:
		c.services = slices.DeleteFunc(slices.Clone(c.services), func(s *service) bool { return s.name == "s3" })
		found, err = c.matchREST()
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return d.unlistedAction(c)
	}
	for i, m := range found {
		isDuplicate := func(earlier operationMatch) bool {
			return earlier.verb() == m.verb() && slices.Equal(earlier.effects, m.effects)
		}
		if !slices.ContainsFunc(found[:i], isDuplicate) {
			actions = append(actions, d.operationActions(c, m)...)
		}
	}
	return actions, nil
}

// keyIssuingVerbs are the operations that trade the caller's keys for others, and do nothing else.
var keyIssuingVerbs = []string{"sts:AssumeRole", "sts:GetSessionToken", "sts:GetFederationToken"}

// verbFamilies maps a verb outside S3 to the one that IAM counts it as.
var verbFamilies = map[string]string{"bedrock:CreateInference": "bedrock:InvokeModel"}

func (d Decoder) operationActions(c *apiRequest, m operationMatch) (actions []protocols.Action) {
	effects := m.effects
	if slices.Contains(keyIssuingVerbs, m.verb()) && d.SwapsKeys != nil && d.SwapsKeys(c.To) {
		effects = []protocols.Effect{protocols.Read}
	}
	resources := c.resourceActions(m, effects[0])
	for _, effect := range effects {
		for _, a := range resources {
			a.Verb = m.verb()
			a.Effect = effect
			a.Family = verbFamilies[m.verb()]
			if effect == protocols.Unknown {
				a.Note = "it runs what the caller sends, so it needs a rule that lists it"
			}
			actions = append(actions, a)
		}
	}
	return c.refineByBody(m.operation, actions)
}
