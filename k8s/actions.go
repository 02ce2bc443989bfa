package k8s

import (
	"cmp"
	"slices"
	"strings"

	"verbot/protocols"
)

// nonResourceAction classifies a non-resource path, such as /version. The path itself is the action's resource.
func (t *requestInfo) nonResourceAction(r *protocols.Request) protocols.Action {
	a := protocols.Action{Verb: t.verb, Resource: "/" + strings.Join(t.path, "/")}
	reads := t.verb == "get" && r.Upgrade() == ""
	switch {
	case reads && (len(t.path) == 0 || slices.Contains(discoveryPaths, t.path[0])):
		a.Effect, a.Discovery = protocols.Read, true
	case reads && slices.Contains(statusPaths, t.path[0]):
		a.Effect = protocols.Read
	default:
		a.UnusualEffect = true
		a.MayTouchAny = true
		a.Note = "it is no part of the Kubernetes API that verbot knows"
	}
	return a
}

// resourceActions classifies a request about a resource. A write that returns a secret is two actions, so that a rule which
// allows reading secrets does not allow writing them.
func (t *requestInfo) resourceActions(r *protocols.Request) []protocols.Action {
	var b requestBody
	if t.isMutating() {
		b = readBody(r)
	}
	if t.verb == "create" && t.isCollection {
		t.name = b.objectName()
	}
	a := t.baseAction()
	if t.verb == "list" || t.verb == "watch" {
		a.EquivalentVerb = "get"
	} else if strings.HasPrefix(b.mediaType, "application/apply-patch") && t.subresource == "" {
		a.EquivalentVerb = "create" // which it does if the object is missing
	}
	a = t.classify(a, r, b)
	if t.subresource != "token" && !slices.Contains(secretKinds, t.groupResource()) {
		return []protocols.Action{a}
	}
	secret := a.WithUnusualEffect(protocols.Secret, t.secretReason())
	switch a.Effect {
	case protocols.Read:
		return []protocols.Action{secret}
	case protocols.Write:
		return []protocols.Action{secret, a}
	}
	return []protocols.Action{a, secret}
}

func (t *requestInfo) secretReason() string {
	switch {
	case strings.Contains(t.query.Get("labelSelector"), "owner=helm"), strings.HasPrefix(t.name, "sh.helm.release."):
		return "Helm keeps its releases in Secrets, with the values that they were given"
	case t.subresource == "token":
		return "the response is a live token"
	case t.resource != "secrets":
		return "the response may hold an issued certificate"
	case t.isMutating():
		return "the server may respond with the whole Secret"
	}
	return ""
}

// classify gives an action its effect.
func (t *requestInfo) classify(a protocols.Action, r *protocols.Request, b requestBody) protocols.Action {
	upgrade := r.Upgrade()
	switch {
	case slices.Contains(streamSubresources, t.verb):
		a.Note = "it can run or reach anything, so it needs a rule that lists " + t.verb
	case t.verb == "":
		a.Note = "the API has no such method"
	case upgrade != "" && (upgrade != "websocket" || t.verb != "watch" && t.subresource != "log"):
		return a.WithUnusualEffect(protocols.Unknown, protocols.ErrUpgrade.Error())
	case !slices.Contains(ordinarySubresources, t.subresource) && (t.isMutating() || !strings.HasSuffix(t.group, "metrics.k8s.io")):
		return a.WithUnusualEffect(protocols.Unknown, "verbot does not know what this subresource does")
	case !t.isMutating():
		a.Effect = protocols.Read
	case t.verb == "create" && t.subresource == "" && slices.Contains(selfReviews, t.groupResource()):
		a.Effect, a.Discovery = protocols.Read, true
	case t.isDryRun(b):
		a.Effect = protocols.Read
	case t.verb == "delete":
		a.Effect = protocols.Destructive
	case t.verb == "deletecollection":
		a.Effect, a.EquivalentVerb = protocols.Destructive, "delete"
	case t.subresource == "eviction", t.subresource == "" && slices.Contains(evictionKinds, t.groupResource()):
		a.EquivalentVerb = "delete"
		return a.WithUnusualEffect(protocols.Destructive, "an eviction deletes the pod")
	case t.subresource == "finalize":
		return a.WithUnusualEffect(protocols.Destructive, "finalizing a namespace lets it be removed")
	case t.verb == "create" || t.subresource != "" && t.subresource != "scale":
		a.Effect = protocols.Write
	case b.err != nil:
		return a.WithUnusualEffect(protocols.Unknown, b.err.Error())
	case b.mayScaleToZero(t):
		return a.WithUnusualEffect(protocols.Destructive, "it may scale to zero replicas")
	default:
		a.Effect = protocols.Write
	}
	return a
}

// isDryRun follows the server: a delete that has a body takes its options from there alone, and an eviction
// takes them from either place.
func (t *requestInfo) isDryRun(b requestBody) bool {
	values := t.query["dryRun"]
	deletes := strings.HasPrefix(t.verb, "delete")
	switch {
	case t.ignoresDryRun:
		return false
	case t.subresource == "token":
		return false // a token is issued all the same
	case deletes && !b.empty:
		values = b.dryRun(false)
	case t.subresource == "eviction" && values == nil:
		values = b.dryRun(true)
	}
	return len(values) > 0 && !slices.ContainsFunc(values, func(v string) bool { return v != "All" })
}

// baseAction returns an action with the request's verb and resource, and globs of everything else that it may touch.
func (t *requestInfo) baseAction() protocols.Action {
	join := func(parts ...string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
	}
	namespace := cmp.Or(t.namespace, "_")
	a := protocols.Action{Verb: t.verb, Resource: join(namespace, t.groupResource(), t.name, t.subresource)}
	if t.spansNamespaces() {
		namespace = "*"
	} else if t.name == "" {
		a.Within = a.Resource + "/*"
	}
	// A deny or ask rule also covers what is below the collection or object that it names, and may omit the group.
	for _, kind := range slices.Compact([]string{t.groupResource(), t.resource}) {
		a.MayTouch = append(a.MayTouch, join(namespace, kind), join(namespace, kind, cmp.Or(t.name, "*")))
		if t.subresource != "" {
			a.MayTouch = append(a.MayTouch, join(namespace, kind, t.name, t.subresource))
		}
	}
	if t.isMutating() {
		t.addContainedResources(&a)
	}
	return a
}

// addContainedResources adds the objects that are affected by a change to their namespace or to their CRD.
func (t *requestInfo) addContainedResources(a *protocols.Action) {
	name := cmp.Or(t.name, "*")
	switch t.groupResource() {
	case "namespaces":
		onceItExists := name + "/namespaces/" + name
		a.MayTouch = append(a.MayTouch, onceItExists, "_/namespaces/"+name)
		if t.verb == "create" {
			a.Within = onceItExists
		}
		if t.verb == "delete" || t.subresource == "finalize" {
			a.MayTouch = append(a.MayTouch, name+"/**")
		}
	case "customresourcedefinitions.apiextensions.k8s.io":
		if strings.HasPrefix(t.verb, "delete") {
			plural, _, _ := strings.Cut(name, ".")
			a.MayTouch = append(a.MayTouch, "*/"+name+"/**", "*/"+plural+"/**") // its objects go with it
		}
	}
}
