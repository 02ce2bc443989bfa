package model

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var webSigns = []*spec.Sign{
	{Host: protocols.LazyRegexp(`^(api\.(anthropic|openai)\.com|(generativelanguage|cloudcode-pa)\.googleapis\.com)$`)},
	{Target: protocols.LazyRegexp(`/chat/completions$|^/backend-api/codex/|/models/[^/]+:(streamG|g)enerateContent(/|\?|$)`)},
	{Header: protocols.LazyRegexp(`^Anthropic-Version: `)},
}

var learningHints = spec.Learning{
	Split:              func(a *protocols.Action) spec.ResourceParts { return spec.ResourceParts{Stem: a.Resource} },
	Needs:              learntNeeds,
	HasHostWideActions: true, // connectors
	ReadsAreHostWide:   true,
	PresetCredentials:  map[string][]string{"models": {"claude-login", "codex-login", "gemini-login"}},
}

func learntNeeds(o spec.Observation) []spec.Need {
	if o.BodyMissing && o.Effect == protocols.Unknown {
		return []spec.Need{o.Guess("infer", "-", protocols.Read, "the tools")}
	}
	return nil
}
