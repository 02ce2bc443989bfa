package mcp

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Header: protocols.LazyRegexp(`^Mcp-(Session-Id|Protocol-Version|Method): `)},
	{Body: protocols.LazyRegexp(`"method"\s*:\s*"(tools/(call|list)"|initialize"(?s:.*)"protocolVersion")`)},
}

var learningHints = spec.Learning{Needs: learntNeeds, VerbPrefix: "tool:", WildcardVerb: "tools/call", OpensWithPlainPost: true}

func learntNeeds(o spec.Observation) (needs []spec.Need) {
	if !o.BodyMissing {
		return nil
	}
	if o.Request.Header["Mcp-Session-Id"] != nil || o.Request.Header["Mcp-Protocol-Version"] != nil {
		return []spec.Need{o.Guess("tools/list", o.Resource, protocols.Read, "the tools that were called")}
	}
	for _, a := range protocols.Web(o.Request) { // the decoder claims any body that it cannot see
		needs = append(needs, spec.Need{Action: a})
	}
	return needs
}
