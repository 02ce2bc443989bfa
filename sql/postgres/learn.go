package postgres

import (
	"verbot/protocols"
	"verbot/protocols/spec"
)

var learningHints = spec.Learning{
	Split: func(a *protocols.Action) spec.ResourceParts {
		return spec.ResourceParts{Stem: a.Resource, ReadScope: spec.FirstSegments(a.Resource, 1) + "/**"}
	},
	Unsafe: func(a *protocols.Action) string {
		if a.Verb == "drop" && (a.MayTouchAny || a.Resource == a.Parent+"/*") {
			return "a rule for it would allow dropping every table"
		}
		return ""
	},
	HasSubresources:    true,
	HasHostWideActions: true, // roles
}
