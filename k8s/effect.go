package k8s

import (
	"cmp"
	"slices"
	"strings"

	"verbot/protocols"
)

// nonResource classifies a path outside the resources, which is then its own resource.
func (t *target) nonResource(r *protocols.Request) protocols.Action {
	a := protocols.Action{Verb: t.verb, Resource: "/" + strings.Join(t.path, "/")}
	switch reads := t.verb == "get" && r.Upgrade() == ""; {
	case reads && (len(t.path) == 0 || slices.Contains(discoveryPaths, t.path[0])):
		a.Effect, a.Discovery = protocols.Read, true
	case reads && slices.Contains(statusPaths, t.path[0]):
		a.Effect = protocols.Read
	default:
		a.UnusualEffect, a.MayTouchAny, a.Note = true, true, "it is no part of the Kubernetes API that verbot knows"
	}
	return a
}

// actions classifies a request about a resource. A write that returns a secret is two actions, so that
// a rule that opens secrets does not open writing them.
func (t *target) actions(r *protocols.Request) []protocols.Action {
	var b body
	if t.changes() {
		b = readBody(r)
	}
	if t.verb == "create" && t.collection {
		t.name = b.name()
	}
	a := t.locate()
	if t.verb == "list" || t.verb == "watch" {
		a.EquivalentVerb = "get"
	} else if strings.HasPrefix(b.mediaType, "application/apply-patch") && t.subresource == "" {
		a.EquivalentVerb = "create" // which it does if the object is missing
	}
	a = t.classify(a, r, b)
	if t.subresource != "token" && !slices.Contains(secretKinds, t.kind()) {
		return []protocols.Action{a}
	}
	secret := a.WithUnusualEffect(protocols.Secret, t.whySecret())
	switch a.Effect {
	case protocols.Read:
		return []protocols.Action{secret}
	case protocols.Write:
		return []protocols.Action{secret, a}
	}
	return []protocols.Action{a, secret}
}

func (t *target) whySecret() string {
	switch {
	case strings.Contains(t.query.Get("labelSelector"), "owner=helm"), strings.HasPrefix(t.name, "sh.helm.release."):
		return "Helm keeps its releases in Secrets, with the values that they were given"
	case t.subresource == "token":
		return "the answer is a live token"
	case t.resource != "secrets":
		return "the answer may hold an issued certificate"
	case t.changes():
		return "the server may answer with the whole Secret"
	}
	return ""
}

// classify gives an action its effect.
func (t *target) classify(a protocols.Action, r *protocols.Request, b body) protocols.Action {
	switch upgrade := r.Upgrade(); {
	case slices.Contains(streams, t.verb):
		a.Note = "it can run or reach anything, so it needs a rule that lists " + t.verb
	case t.verb == "":
		a.Note = "the API has no such method"
	case upgrade != "" && (upgrade != "websocket" || t.verb != "watch" && t.subresource != "log"):
		return a.WithUnusualEffect(protocols.Unknown, protocols.ErrUpgrade.Error())
	case !slices.Contains(subresources, t.subresource) && (t.changes() || !strings.HasSuffix(t.group, "metrics.k8s.io")):
		return a.WithUnusualEffect(protocols.Unknown, "verbot does not know what this subresource does")
	case !t.changes():
		a.Effect = protocols.Read
	case t.verb == "create" && t.subresource == "" && slices.Contains(selfReviews, t.kind()):
		a.Effect, a.Discovery = protocols.Read, true
	case t.isDryRun(b):
		a.Effect = protocols.Read
	case t.verb == "delete":
		a.Effect = protocols.Destructive
	case t.verb == "deletecollection":
		a.Effect, a.EquivalentVerb = protocols.Destructive, "delete"
	case t.subresource == "eviction", t.subresource == "" && slices.Contains(evictionKinds, t.kind()):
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
func (t *target) isDryRun(b body) bool {
	values := t.query["dryRun"]
	switch deletes := strings.HasPrefix(t.verb, "delete"); {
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

// locate returns an action with the target's verb and resource, and all else that it may touch.
func (t *target) locate() protocols.Action {
	join := func(parts ...string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
	}
	namespace := cmp.Or(t.namespace, "_")
	a := protocols.Action{Verb: t.verb, Resource: join(namespace, t.kind(), t.name, t.subresource)}
	if t.spansNamespaces() {
		namespace = "*"
	} else if t.name == "" {
		a.Within = a.Resource + "/*"
	}
	// A rule that restricts also covers what is below the collection or object that it names, and may leave out the group.
	for _, kind := range slices.Compact([]string{t.kind(), t.resource}) {
		a.MayTouch = append(a.MayTouch, join(namespace, kind), join(namespace, kind, cmp.Or(t.name, "*")))
		if t.subresource != "" {
			a.MayTouch = append(a.MayTouch, join(namespace, kind, t.name, t.subresource))
		}
	}
	if t.changes() {
		t.addContents(&a)
	}
	return a
}

// addContents adds what a change to a namespace or to a custom resource's definition touches besides.
func (t *target) addContents(a *protocols.Action) {
	name := cmp.Or(t.name, "*")
	switch t.kind() {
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
