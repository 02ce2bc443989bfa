package postgres

import (
	"cmp"
	"slices"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

const (
	maxCachedPlans          = 64 // plans that a session keeps
	maxActionsPerCachedPlan = 16 // of one
)

// A ruledPlan is a plan, and the proxy's verdict on its actions. It never changes.
type ruledPlan struct {
	*plan
	protocols.BatchVerdict
	actions []protocols.Action
	before  sessionState
}

// planAndRule plans statements, or finds the plan that was cached for the same statement when the session was in the same state.
func (s *session) planAndRule(what *prepared, server catalog) *ruledPlan {
	var cacheKey *statement.Statement
	if what.cacheable && len(what.statements) == 1 {
		cacheKey = &what.statements[0]
	}
	cached := s.planCache[cacheKey]
	if cached != nil && cached.before.equalsExceptNames(s.sessionState) {
		return cached
	}
	actions, p := s.plan(what.statements, server)
	r := &ruledPlan{p, s.proxy.Rule(p.toRun(actions)), actions, *s.sessionState}
	if cacheKey != nil && !p.uncacheable && len(actions)+len(p.withoutLock) <= maxActionsPerCachedPlan {
		if len(s.planCache) == maxCachedPlans {
			clear(s.planCache)
		}
		s.planCache[cacheKey] = r
	}
	return r
}

// equalsExceptNames reports whether two states differ in nothing but their prepared statements and portals.
func (v *sessionState) equalsExceptNames(other *sessionState) bool {
	a, b := &v.scope, &other.scope
	return v.sessionFlags == other.sessionFlags && a.Recoded == b.Recoded && (a.Path == nil) == (b.Path == nil) &&
		slices.Equal(a.Path, b.Path)
}

// hasEffects reports whether an action changes something, or may.
func hasEffects(a protocols.Action) bool {
	return a.Effect != protocols.Read && a.Effect != protocols.Secret
}

// mayWrite reports whether a message is to be judged as one that runs without the lock.
// A call needs that if the policy does not deny it, and the server says that the function may write.
func (s *session) mayWrite(what *prepared) bool {
	if s.mode != writesLimited {
		return s.mode == writesAllowed
	}
	return s.needsWriting(what.statements, s.catalog, func(call sql.Use) bool {
		return !s.policy.ruleOn(s.scope.Actions(call)).Denies() && s.catalog.applies(isVolatile(call.Name))
	})
}

// decide gets the verdict on a script that is about to be sent. whole says that its statements have no parameters.
func (s *session) decide(what *prepared, r *ruledPlan, sc *script, whole bool) error {
	err := cmp.Or(sc.err, s.checkNameLimit(r.newNames()))
	if err != nil && !r.Denies() {
		return err
	}
	if err := r.Decide(what.shown, whole && len(what.shown) < maxShown); err != nil {
		return err
	}
	*s.sessionState = r.state
	return nil
}
