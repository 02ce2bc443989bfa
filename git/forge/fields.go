package forge

import (
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"verbot/protocols"
)

// What GitHub's mutations do, beyond what their first word says. It is model-labelled.
var (
	merging = []string{"mergePullRequest", "mergeBranch", "enablePullRequestAutoMerge", "enqueuePullRequest"}
	// movingRefs name their repository, or their ref, by an id that verbot cannot read.
	movingRefs = []string{
		"createRef", "updateRef", "updateRefs", "deleteRef", "createCommitOnBranch", "createLinkedBranch", "updatePullRequestBranch",
	}
	guarding = []string{
		"createBranchProtectionRule", "updateBranchProtectionRule", "deleteBranchProtectionRule",
		"createRepositoryRuleset", "updateRepositoryRuleset", "deleteRepositoryRuleset",
	}
	destroying = []string{
		"archiveRepository", "transferEnterpriseOrganization", "removeOutsideCollaborator", "removeEnterpriseAdmin",
		"removeEnterpriseMember",
		"removeEnterpriseOrganization", "removeEnterpriseIdentityProvider", "removeEnterpriseSupportEntitlement",
		"setEnterpriseIdentityProvider",
		"regenerateEnterpriseIdentityProviderRecoveryCodes",
	}
	secretFields = []string{
		"tempCloneToken", "recoveryCodes", "verificationToken", "runnersToken", "ephemeralAuthenticationToken", "token",
		"ciVariables", "variables", "manualVariables", "pipelineTriggers",
	}
)

func (o operation) classify(field *ast.Field) []protocols.Action {
	a := protocols.Action{
		Verb: field.Name, Resource: nowhere,
		ResourceHints: protocols.ResourceHints{MayTouch: []string{"**"}, HasSubresources: true},
	}
	below := o.below(field)
	var actions []protocols.Action
	switch isMeta := strings.HasPrefix(field.Name, "__"); {
	case o.Operation == ast.Subscription:
		return unknown("it is a subscription")
	case o.Operation == ast.Query || isMeta:
		a.Effect, a.EquivalentVerb = protocols.Read, "get"
		isFlat := !slices.ContainsFunc(below, func(f *ast.Field) bool { return f.SelectionSet != nil })
		a.Discovery = isMeta || field.Name == "rateLimit" || field.Name == "viewer" && isFlat
		a.Resource = o.repositoryOf(field, below)
		actions = []protocols.Action{a}
	default:
		actions = mutation(a, o.arguments(field))
	}
	if strings.HasPrefix(field.Name, "regenerate") ||
		slices.ContainsFunc(append(below, field), func(f *ast.Field) bool { return slices.Contains(secretFields, f.Name) }) {
		a.Effect, a.Discovery, a.Note = protocols.Secret, false, "the answer may hold a token"
		a.UnusualEffect = !strings.HasPrefix(field.Name, "regenerate")
		actions = withSecret(a, actions)
	}
	return actions
}

// repositoryOf returns the repository that a query starts from, unless it plainly goes on to others.
func (o operation) repositoryOf(field *ast.Field, below []*ast.Field) string {
	leaves := slices.ContainsFunc(below, func(f *ast.Field) bool {
		return strings.HasSuffix(strings.ToLower(f.Name), "repositories") || strings.HasPrefix(f.Name, "repositoriesContributed") ||
			strings.HasPrefix(f.Name, "gist") || f.Name == "repository" && f.Arguments != nil
	})
	owner, name := o.arguments(field).texts("owner"), o.arguments(field).texts("name")
	if field.Name != "repository" || leaves || len(owner) != 1 || len(name) != 1 || strings.ContainsAny(owner[0]+name[0], "/:*") {
		return nowhere
	}
	return owner[0] + "/" + name[0]
}

func mutation(a protocols.Action, arguments input) []protocols.Action {
	name := a.Verb
	given := func(is func(string) bool, path ...string) bool {
		return slices.ContainsFunc(arguments.texts(append([]string{"input"}, path...)...), is)
	}
	isSet := func(v string) bool { return v != "false" }
	isZero := func(v string) bool { return strings.Trim(v, "0") == "" }
	a.Effect, a.EquivalentVerb = protocols.Write, "update"
	switch {
	case !slices.Contains(apis().mutations, name):
		unsure := a
		unsure.Effect, unsure.MayTouchAny, unsure.Note = protocols.Unknown, true, "verbot's table has no such mutation"
		return []protocols.Action{a, unsure}
	case strings.HasPrefix(name, "delete"), strings.HasPrefix(name, "revoke"):
		a.Effect, a.EquivalentVerb = protocols.Destructive, "delete"
	case slices.Contains(destroying, name), slices.Contains(guarding, name):
		a.Effect = protocols.Destructive
	case slices.Contains(movingRefs, name) && (given(isSet, "refUpdates", "force") || given(isZero, "refUpdates", "afterOid") ||
		given(func(v string) bool { return v == "REBASE" }, "updateMethod")):
		a = a.WithUnusualEffect(protocols.Destructive, "it forces or deletes a ref")
	case name == "updateRef":
		a.Effect, a.Note = protocols.Destructive, "its id may name a tag"
	case name == "updateRepository" && arguments.texts("input", "name") != nil:
		a = a.WithUnusualEffect(protocols.Destructive, "it renames the repository")
	case slices.Contains(merging, name):
		a.Verb, a.Family = "merge", name
	}
	return onNamedRefs(a, name, arguments)
}

// onNamedRefs returns the actions of a mutation on the refs that its arguments name.
func onNamedRefs(a protocols.Action, name string, arguments input) []protocols.Action {
	var refs []string
	add := func(kind string, path ...string) {
		for _, text := range arguments.texts(append([]string{"input"}, path...)...) {
			refs = append(refs, fullName(kind, text))
		}
	}
	switch name {
	case "createRef":
		add("ref", "name")
	case "updateRefs":
		add("branch", "refUpdates", "name")
	case "mergeBranch":
		add("branch", "base")
	case "createCommitOnBranch":
		repo := arguments.texts("input", "branch", "repositoryNameWithOwner")
		if arguments.texts("input", "branch", "id") == nil {
			add("branch", "branch", "branchName")
			if len(repo) == 1 && !strings.ContainsAny(repo[0], ":*") {
				a.Resource, a.MayTouch = repo[0], nil
			}
		}
	}
	touchesRefs := slices.Contains(slices.Concat(merging, movingRefs, guarding), name) || name == "archiveRepository"
	return onRefs(a, refs, touchesRefs && refs == nil)
}
