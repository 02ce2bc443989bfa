package postgres

import (
	"slices"

	"verbot/protocols"
	"verbot/sql"
)

// policyProbes ask the policy in force about actions that the guest has not sent, to find out what a batch must be guarded against.
type policyProbes struct {
	proxy protocols.Session
	// anyWrite and anyCall are the verdicts on a write and on a call of any function. They give each batch its mode.
	anyWrite, anyCall protocols.BatchVerdict
	tableProbes       []tableProbe
}

func newPolicyProbes(proxy protocols.Session, scope sql.Scope) *policyProbes {
	p := &policyProbes{proxy: proxy}
	p.anyWrite = p.ruleOn(Writes(scope.Database))
	p.anyCall = p.ruleOn(AnyCall(scope.Database))
	p.tableProbes = p.newTableProbes(scope)
	return p
}

// A tableProbe has the verdicts on one kind of use: the mildest that any table gets, and the strictest.
type tableProbe struct{ mildest, strictest protocols.BatchVerdict }

func (p *policyProbes) newTableProbes(scope sql.Scope) (probes []tableProbe) {
	for _, u := range []sql.Use{
		{Verb: "select", Effect: protocols.Read}, {Verb: "insert", Effect: protocols.Write}, {Verb: "copy", Effect: protocols.Write},
		{Verb: "update", Effect: protocols.Write}, {Verb: "update", Effect: protocols.Destructive},
		{Verb: "alter", Effect: protocols.Write}, {Verb: "alter", Effect: protocols.Destructive},
		{Verb: "delete", Effect: protocols.Destructive}, {Verb: "truncate", Effect: protocols.Destructive},
		{Verb: "drop", Effect: protocols.Destructive},
	} {
		mildest := scope.Any(u, []sql.Use{u})
		u.Extent = sql.Database
		strictest := scope.Actions(u)
		strictest[0].MayTouch = scope.EveryTable()
		probes = append(probes, tableProbe{p.ruleOn([]protocols.Action{mildest}), p.ruleOn(strictest)})
	}
	return probes
}

// hasTableRules reports whether the policy in force treats some tables of the database differently from others.
// Only then does it matter which table a name means, and what lies behind it.
func (p *policyProbes) hasTableRules() bool {
	return slices.ContainsFunc(p.tableProbes, func(t tableProbe) bool { return verdictOf(t.mildest) != verdictOf(t.strictest) })
}

func (p *policyProbes) verdictOn(a protocols.Action) verdict {
	return verdictOf(p.ruleOn([]protocols.Action{a}))
}

// ruleOn returns the verdict on actions that belong to no statement.
func (p *policyProbes) ruleOn(actions []protocols.Action) protocols.BatchVerdict {
	return p.proxy.Rule(protocols.Batch{Actions: actions})
}

func (p *policyProbes) currentMode() writeMode {
	switch {
	case p.anyCall.Allows():
		return writesAllowed
	case p.anyWrite.Denies():
		return writesDenied
	default:
		return writesLimited
	}
}
