package forge

import (
	"slices"
	"strings"

	"verbot/protocols"
)

func fullRefName(kind, name string) string {
	name = strings.TrimSpace(name)
	switch {
	case strings.HasPrefix(name, "refs/"):
		return name
	case kind == "branch":
		return "refs/heads/" + name
	case kind == "tag":
		return "refs/tags/" + name
	}
	return "refs/" + name
}

// actionsPerRef returns an action for each ref, and one on the repository if it has none or may change any.
func actionsPerRef(a protocols.Action, refs []string, anyRef bool) (actions []protocols.Action) {
	reaching := func(refs ...string) []string {
		reach := slices.Clone(a.MayTouch)
		for _, repository := range append(slices.Clone(a.MayTouch), a.Resource) {
			for _, ref := range refs {
				reach = append(reach, repository+":"+ref)
			}
		}
		return reach
	}
	slices.Sort(refs)
	for _, ref := range slices.Compact(refs) {
		b := a
		b.Parent = a.Resource
		b.Resource = a.Resource + ":" + ref
		// GitHub also finds a branch as "heads/NAME".
		b.MayTouch = reaching(ref, strings.Replace(ref, "refs/heads/heads/", "refs/heads/", 1))
		// As over git, these are forced whatever the request says.
		movesTag := strings.HasPrefix(ref, "refs/tags/") && (a.Verb == "git/update-ref" || a.Verb == "updateRefs")
		if b.Effect == protocols.Write && (movesTag || strings.HasPrefix(ref, "refs/replace/")) {
			b = b.WithUnusualEffect(protocols.Destructive, "it moves a tag, or replaces a commit")
		}
		actions = append(actions, b)
	}
	if anyRef {
		a.MayTouch = reaching("**")
	}
	if anyRef || actions == nil {
		actions = append(actions, a)
	}
	return actions
}
