package aws

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// AWS adds operations every week. One that the table lacks is unknown, and its refusal says how to allow it alone.

var (
	errNotInTable = errors.New("verbot's table has no such operation")
	// S3 ignores a parameter that it does not know, so a rule for DELETE /bucket?new would let the bucket be deleted.
	errNotInS3 = fmt.Errorf("%w, and no rule can single out one of S3's; if it is new, update verbot", errNotInTable)

	newVerb   = protocols.LazyRegexp(`^([a-z][a-z0-9-]{1,62}):([A-Z][A-Za-z0-9]{2,99})$`)
	plainPath = protocols.LazyRegexp(`^(/[A-Za-z0-9._~:@+=-]*)+$`)
)

// iamPrefixes has the signing name of each service whose prefix in IAM is another service's signing name.
var iamPrefixes = map[string]string{"cloudwatch": "monitoring"}

// mayBeNew reports whether a verb that the table lacks could still be that of a real request.
func mayBeNew(verb string) bool {
	m := newVerb().FindStringSubmatch(verb)
	if m == nil {
		return false
	}
	known := services().bySigningName[m[1]]
	namesOperations := func(s *service) bool { return s.speaks(jsonWire, cborWire, queryWire, ec2Wire) }
	if known == nil {
		known = services().all // with another service's operation, it is more likely a typo than a new service
	} else if !slices.ContainsFunc(known, namesOperations) {
		return false
	}
	known = slices.Concat(known, services().bySigningName[iamPrefixes[m[1]]])
	return !slices.ContainsFunc(known, func(s *service) bool { return s.hasOperation(m[2]) })
}

// hasOperation reports whether the service has an operation, in any letter case, without loading it.
func (s *service) hasOperation(name string) bool {
	for line := range strings.Lines(s.tableSection) {
		if listed, _, _ := strings.Cut(line, " "); strings.EqualFold(listed, name) {
			return true
		}
	}
	return false
}

// newUnlistedService stands for a service that the table lacks, at SIGNINGNAME.REGION under one of AWS's domains.
func newUnlistedService(signingName string) *service {
	return &service{
		name: signingName, signingName: signingName, wires: []wireProtocol{restJSON, jsonWire, cborWire}, isUnlisted: true,
		operations: func() operationIndex { return operationIndex{} },
	}
}

// unlistedAction returns the action of a request that fits no operation of the table.
func (d Decoder) unlistedAction(c *apiRequest) ([]protocols.Action, error) {
	if !c.isRPC() {
		return nil, c.unlistedRouteError()
	}
	signingName := c.services[0].signingName
	verb := signingName + ":" + c.operationName
	if slices.ContainsFunc(c.services, func(s *service) bool { return s.signingName != signingName }) || !mayBeNew(verb) {
		return nil, errNotInTable
	}
	note := fmt.Sprintf("%v; %s: allow aws =%s %s(unknown)", errNotInTable, ifNewAdvice, c.To, verb)
	a := protocols.Unclassified(Name, c.region, note)
	a.Verb, a.UnusualEffect = verb, true // so that Get* does not allow it: it may return a secret
	return []protocols.Action{a}, nil
}

// ifNewAdvice places the rule below the user's denials, which a decoder cannot see.
const ifNewAdvice = "if it is new, update verbot, or put this after the policy's deny rules and before its allow rules"

// unlistedRouteError suggests a web rule for the request, since a REST request does not carry its operation's name.
func (c *apiRequest) unlistedRouteError() error {
	segments := protocols.SplitPath(c.Path)
	sharesPath := func(s *service) bool {
		return slices.ContainsFunc(s.operations().routed, func(op *operation) bool {
			_, matches := op.route.matchPath(segments)
			return matches && op.route.method == c.Method
		})
	}
	// At the root, and on a path that it shares, the rule would allow other operations too.
	if len(segments) == 0 || slices.ContainsFunc(c.services, sharesPath) || !plainPath().MatchString(c.Path) ||
		!slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, c.Method) {
		return errNotInTable
	}
	return fmt.Errorf("%w; %s: allow web =%s %s on %s", errNotInTable, ifNewAdvice, c.To, c.Method, c.Path)
}
