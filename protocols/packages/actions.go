package packages

import (
	"strings"

	"verbot/protocols"
)

var verbs = protocols.Verbs{
	"download": protocols.Read, "search": protocols.Read, "audit": protocols.Read, "publish": protocols.Write, "annotate": protocols.Write,
	"delete": protocols.Destructive, "login": protocols.Secret, "fetch": protocols.Unknown,
}

// actions returns an action on a package, or on the request's path if the name is empty.
func (c *registryRequest) actions(verb, name string) []protocols.Action {
	a := protocols.Action{Verb: verb, Resource: name, Effect: verbs[verb]}
	if name == "" {
		a.Resource = strings.Join(c.path, "/")
	}
	if a.Resource == "" {
		a.Resource = "/"
	}
	// Where the registry's part of a path is not known, the name could start at any segment, and end at any.
	for i := range min(len(c.path), 16) {
		a.Aliases = append(a.Aliases, c.path[i], strings.Join(c.path[i:], "/"))
		if strings.HasPrefix(c.path[i], "@") && i+1 < len(c.path) {
			a.Aliases = append(a.Aliases, c.path[i]+"/"+c.path[i+1])
		}
	}
	if verb == "delete" {
		a.MayTouch = []string{a.Resource + "/**"} // it may be a folder
	}
	return []protocols.Action{a}
}

// unusualActions returns an action whose effect is not its verb's.
func (c *registryRequest) unusualActions(effect protocols.Effect, verb, name, why string) []protocols.Action {
	actions := c.actions(verb, name)
	actions[0] = actions[0].WithUnusualEffect(effect, why)
	if effect == protocols.Destructive {
		actions[0].EquivalentVerb = "delete"
	}
	return actions
}

// touchingAllPackages marks actions as touching packages that their path does not name.
func touchingAllPackages(actions []protocols.Action) []protocols.Action {
	for i := range actions {
		actions[i].MayTouch = []string{"**"}
	}
	return actions
}

// loginActions returns the actions of a request that returns a credential. Unless its method is a read, it is a write too.
func (c *registryRequest) loginActions() []protocols.Action {
	actions := c.actions("login", "")
	if !c.isRead() {
		actions = append(actions, actions[0])
		actions[1].Effect = protocols.Write
	}
	return actions
}

func (c *registryRequest) unknownActions(why string) []protocols.Action {
	actions := c.actions("", "")
	actions[0].MayTouchAny, actions[0].Note = true, why
	return actions
}
