package offer

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// maxName is the length of the longest verb or resource that is offered.
const maxName = 256

// graphQLPath matches the usual paths, with any version or ending, such as /graphql/v1beta and /graphql.php.
var graphQLPath = protocols.LazyRegexp(`(?i)(/|[_-])(graphql|gql)(\.(json|php|aspx?)|/(v\d\w*|query|batch|system))?/*$`)

// A candidate is a grant that has yet to be checked.
type candidate struct {
	protocol string
	items    []string
	// resource is its pattern, which has no wildcard. It is empty for the whole host.
	resource string
}

// Item returns the item of a rule's list that names one verb with one effect.
func Item(verb string, effect protocols.Effect) string {
	return firewall.Pair{Verb: firewall.NewPattern(verb), Effect: effect}.String()
}

func allReads(protocol string) candidate {
	return candidate{protocol: protocol, items: []string{Item("*", protocols.Read)}}
}

// narrowest returns the grant of some actions on one resource, or says what prevents one.
// The guest chose the names, so none is written unless it can stand only for itself.
func narrowest(actions []protocols.Action, isAsked bool) (c candidate, obstacle string) {
	first := actions[0]
	c = candidate{protocol: first.Protocol, resource: first.Resource}
	if first.Prepares != nil { // it prepares an action on a ref or a tag that is not known yet
		c.resource = cmp.Or(first.Parent, first.Resource)
	}
	for _, a := range actions {
		verb := a.Verb
		// One write takes several verbs of a family: the parts of an upload, or a branch's first push and its next.
		// What destroys keeps its own verb, and so does what the user wants to be asked about.
		if a.Effect == protocols.Write && !isAsked {
			verb = cmp.Or(a.Family, verb)
		}
		switch {
		case a.MayTouchAny:
			return c, "verbot cannot tell what it would touch"
		case a.Protocol == protocols.WebProtocol && a.Effect != protocols.Read && graphQLPath().MatchString(a.Resource):
			return c, "a web rule for a GraphQL endpoint would allow every mutation, and those that delete too"
		case !isWritable(verb, "_-./:%"):
			return c, "its verb is not known, or cannot be written in a rule"
		case !isLiteral(c.resource):
			return c, "its resource cannot be written in a rule"
		}
		if item := Item(verb, a.Effect); !slices.Contains(c.items, item) {
			c.items = append(c.items, item)
		}
	}
	return c, ""
}

// spellings returns the ways to write the grant, the plainest first. Quotes tell the parser that an odd name is meant.
func (c candidate) spellings(to protocols.Endpoint) []string {
	line := "allow " + c.protocol + " " + to.RuleHost() + " " + strings.Join(c.items, ",")
	quoted := line + ` on "` + c.resource + `"`
	switch {
	case c.resource == "":
		return []string{line}
	case isWritable(c.resource, "_-./:@+=~"):
		return []string{line + " on " + c.resource, quoted}
	}
	return []string{quoted}
}

// isLiteral reports whether a resource stands for itself between double quotes, on any terminal.
func isLiteral(resource string) bool {
	return isWritable(resource, " !#$%&'()+,-./:;<=>?@[]^_{|}~")
}

// isWritable reports whether a name is short and plain enough to stand in a rule.
func isWritable(s, punctuation string) bool {
	return len(s) <= maxName && protocols.IsAlphanumericOr(s, punctuation)
}
