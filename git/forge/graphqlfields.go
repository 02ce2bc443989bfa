package forge

import (
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"verbot/protocols"
)

// What GitHub's mutations do, beyond what their first word says. It is model-labelled.
var (
	mergeMutations = []string{"mergePullRequest", "mergeBranch", "enablePullRequestAutoMerge", "enqueuePullRequest"}
	// refMutations name their repository, or their ref, by an id that verbot cannot read.
	refMutations = []string{
		"createRef", "updateRef", "updateRefs", "deleteRef", "createCommitOnBranch", "createLinkedBranch", "updatePullRequestBranch",
	}
	protectionMutations = []string{
		"createBranchProtectionRule", "updateBranchProtectionRule", "deleteBranchProtectionRule",
		"createRepositoryRuleset", "updateRepositoryRuleset", "deleteRepositoryRuleset",
	}
	destructiveMutations = []string{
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
		Verb: field.Name, Resource: noResource,
		ResourceHints: protocols.ResourceHints{MayTouch: []string{"**"}, HasSubresources: true},
	}
	below := o.descendants(field)
	var actions []protocols.Action
	isMeta := strings.HasPrefix(field.Name, "__")
	switch {
	case o.Operation == ast.Subscription:
		return unknownActions("it is a subscription")
	case o.Operation == ast.Query || isMeta:
		a.Effect, a.EquivalentVerb = protocols.Read, "get"
		isFlat := !slices.ContainsFunc(below, func(f *ast.Field) bool { return f.SelectionSet != nil })
		a.Discovery = isMeta || field.Name == "rateLimit" || field.Name == "viewer" && isFlat
		a.Resource = o.repositoryOf(field, below)
		actions = []protocols.Action{a}
	default:
		actions = mutationActions(a, o.arguments(field))
	}
	if strings.HasPrefix(field.Name, "regenerate") ||
		slices.ContainsFunc(append(below, field), func(f *ast.Field) bool { return slices.Contains(secretFields, f.Name) }) {
		a.Effect = protocols.Secret
		a.Discovery = false
		a.Note = "the response may hold a token"
		a.UnusualEffect = !strings.HasPrefix(field.Name, "regenerate")
		actions = withSecret(a, actions)
	}
	return actions
}

// repositoryOf returns the repository that a query starts from, unless it plainly goes on to others.
func (o operation) repositoryOf(field *ast.Field, below []*ast.Field) string {
	reachesOthers := slices.ContainsFunc(below, func(f *ast.Field) bool {
		return strings.HasSuffix(strings.ToLower(f.Name), "repositories") || strings.HasPrefix(f.Name, "repositoriesContributed") ||
			strings.HasPrefix(f.Name, "gist") || f.Name == "repository" && f.Arguments != nil
	})
	owner := o.arguments(field).textsAt("owner")
	name := o.arguments(field).textsAt("name")
	if field.Name != "repository" || reachesOthers || len(owner) != 1 || len(name) != 1 || strings.ContainsAny(owner[0]+name[0], "/:*") {
		return noResource
	}
	return owner[0] + "/" + name[0]
}

func mutationActions(a protocols.Action, arguments argumentValue) []protocols.Action {
	name := a.Verb
	anyInput := func(test func(string) bool, path ...string) bool {
		return slices.ContainsFunc(arguments.textsAt(append([]string{"input"}, path...)...), test)
	}
	isSet := func(v string) bool { return v != "false" }
	isZero := func(v string) bool { return strings.Trim(v, "0") == "" }
	a.Effect, a.EquivalentVerb = protocols.Write, "update"
	switch {
	case !slices.Contains(loadCatalog().mutations, name):
		unsure := a
		unsure.Effect = protocols.Unknown
		unsure.MayTouchAny = true
		unsure.Note = "verbot's table has no such mutation"
		return []protocols.Action{a, unsure}
	case strings.HasPrefix(name, "delete"), strings.HasPrefix(name, "revoke"):
		a.Effect, a.EquivalentVerb = protocols.Destructive, "delete"
	case slices.Contains(destructiveMutations, name), slices.Contains(protectionMutations, name):
		a.Effect = protocols.Destructive
	case slices.Contains(refMutations, name) && (anyInput(isSet, "refUpdates", "force") || anyInput(isZero, "refUpdates", "afterOid") ||
		anyInput(func(v string) bool { return v == "REBASE" }, "updateMethod")):
		a = a.WithUnusualEffect(protocols.Destructive, "it forces or deletes a ref")
	case name == "updateRef":
		a.Effect, a.Note = protocols.Destructive, "its id may name a tag"
	case name == "updateRepository" && arguments.textsAt("input", "name") != nil:
		a = a.WithUnusualEffect(protocols.Destructive, "it renames the repository")
	case slices.Contains(mergeMutations, name):
		a.Verb, a.Family = "merge", name
	}
	return mutationRefActions(a, name, arguments)
}

// mutationRefActions returns the actions of a mutation on the refs that its arguments name.
func mutationRefActions(a protocols.Action, name string, arguments argumentValue) []protocols.Action {
	var refs []string
	add := func(kind string, path ...string) {
		for _, text := range arguments.textsAt(append([]string{"input"}, path...)...) {
			refs = append(refs, fullRefName(kind, text))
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
		repo := arguments.textsAt("input", "branch", "repositoryNameWithOwner")
		if arguments.textsAt("input", "branch", "id") == nil {
			add("branch", "branch", "branchName")
			if len(repo) == 1 && !strings.ContainsAny(repo[0], ":*") {
				a.Resource, a.MayTouch = repo[0], nil
			}
		}
	}
	touchesRefs := slices.Contains(slices.Concat(mergeMutations, refMutations, protectionMutations), name) || name == "archiveRepository"
	return actionsPerRef(a, refs, touchesRefs && refs == nil)
}
