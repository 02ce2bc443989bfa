package forge

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// findRoute returns the request's route, or nil, and what its "**" stands for.
func (c *apiRequest) findRoute(segments []string) (*route, string) {
	return c.flavour.findRoute(c.Method, c.canonicalPath(segments))
}

// canonicalPath returns a path as the tables spell it.
func (c *apiRequest) canonicalPath(segments []string) []string {
	segments = slices.Clone(segments)
	if c.flavour != gitlab && len(segments) > 1 && segments[0] == "repositories" {
		segments = append([]string{"repos", noResource}, segments[1:]...) // by its number, as in a link to the next page
	}
	// GitLab takes a format after a path, and a branch's own name may end so too.
	if last := len(segments) - 1; c.flavour == gitlab && last >= 0 {
		segments[last] = strings.TrimSuffix(strings.TrimSuffix(segments[last], ".json"), ".txt")
	}
	return segments
}

func (c *apiRequest) needsBody() bool {
	r, _ := c.findRoute(c.segments)
	return r != nil && slices.ContainsFunc(r.annotations, func(annotation string) bool {
		return annotation == "quick" || strings.Contains(annotation, "=") && !strings.HasSuffix(annotation, "=@")
	})
}

func (c *apiRequest) restActions() []protocols.Action {
	r, wildcardValue := c.findRoute(c.segments)
	actions := c.classify(r, wildcardValue)
	// A gateway may undo an escaped slash before the server routes.
	if start := min(len(c.segments), 2); defaultActionByMethod[c.Method].Effect != protocols.Read {
		unescaped := slices.Concat(c.segments[:start], splitPath(strings.Join(c.segments[start:], "/")))
		if other, wildcardValue := c.findRoute(unescaped); other != r && other != nil {
			actions = append(actions, c.classify(other, wildcardValue)...)
		}
	}
	return actions
}

var (
	secretWord  = protocols.LazyRegexp(`(?i)token|secret|credential|password`)
	quickAction = protocols.LazyRegexp(`(?i)(^|[\r\n])\s*/(merge|rebase|ship)\b`)
)

func (c *apiRequest) classify(r *route, wildcardValue string) []protocols.Action {
	a := c.resourceAction()
	byDefault := defaultActionByMethod[c.Method]
	a.Effect = byDefault.Effect
	if r == nil {
		r = &route{}
		// GitHub's table is complete, so a request that is not in it is unknown, unless it is a read that names no secret.
		belowRepository := strings.Join(c.segments[min(len(c.segments), 3):], "/")
		if c.flavour == github && (byDefault.Effect != protocols.Read || secretWord().MatchString(belowRepository)) {
			a = a.WithUnusualEffect(protocols.Unknown, "verbot's table has no such operation")
			a.MayTouchAny = true
		}
	}
	a.Verb = cmp.Or(r.verb, byDefault.Verb)
	a.EquivalentVerb = byDefault.Verb
	a.Discovery = r.hasAnnotation("discovery")
	if r.hasAnnotation("merge") {
		a.Verb, a.Family = "merge", a.Verb
	}
	params := c.params()
	a, refs, anyRef := r.applyAnnotations(a, params, wildcardValue)
	actions := actionsPerRef(a, refs, anyRef)
	if r.hasAnnotation("quick") && params.anyValue(quickAction().MatchString) {
		a.Verb, a.Note = "merge", "its text has a command that merges or rebases"
		actions = append(actions, actionsPerRef(a, nil, true)...)
	}
	if r.hasAnnotation("secret") && c.Method != http.MethodDelete {
		secret := actions[0]
		secret.Effect = protocols.Secret
		secret.UnusualEffect = r.verb == ""
		secret.Note = "the response may hold a token or a stored secret"
		actions = withSecret(secret, actions)
	}
	return actions
}

// applyAnnotations applies the annotations that set an effect or name refs, which notes.txt explains. It returns the refs that
// the request names, and whether it may change any other.
func (r *route) applyAnnotations(a protocols.Action, p restParams, wildcardValue string) (_ protocols.Action, refs []string, anyRef bool) {
	anyRef = r.hasAnnotation("anyref")
	for _, annotation := range r.annotations {
		var effect protocols.Effect
		key, names, _ := strings.Cut(annotation, "=")
		switch {
		case key == "if":
			name := p.firstTrueCondition(strings.Split(names, ","))
			if name == "" {
				continue
			}
			why := "it may set " + name
			if p.unreadable {
				why = "its body cannot be read, and may set " + name + "; send it as " + jsonType
			}
			a = a.WithUnusualEffect(protocols.Destructive, why)
			anyRef = anyRef || refs == nil
		case key == "branch", key == "tag", key == "ref":
			given, sure := []string{wildcardValue}, true
			if names != "@" {
				given, sure = p.firstGiven(strings.Split(names, "|"))
			}
			for _, name := range given {
				refs = append(refs, fullRefName(key, name))
			}
			anyRef = anyRef || !sure && (key != "tag" || p.unreadable) // with no branch, it takes the default one
			if key == "ref" && !sure && p.unreadable {
				a = a.WithUnusualEffect(protocols.Destructive, "its body cannot be read, and may name a replacement ref")
			}
		case effect.UnmarshalText([]byte(annotation)) == nil && effect != protocols.Secret:
			a.Effect = effect
			a.UnusualEffect = r.verb == "" && effect != protocols.Read
		}
	}
	return a, refs, anyRef
}

// resourceAction returns an action with only its resource set: a repository, an owner, or noResource.
func (c *apiRequest) resourceAction() protocols.Action {
	a := protocols.Action{Resource: noResource, ResourceHints: protocols.ResourceHints{HasSubresources: true}}
	s := append(slices.Clone(c.segments), "", "", "") // so that the first three are there
	isNumber := strings.Trim(s[1], "0123456789") == ""
	root := strings.ToLower(s[0])
	switch {
	case root == "repos" && s[2] != "" && c.flavour != gitlab && s[1]+"/"+s[2] != "issues/search":
		a.Resource = s[1] + "/" + strings.TrimSuffix(s[2], ".git")
	case root == "projects" && c.flavour == gitlab && !isNumber:
		a.Resource = strings.TrimSuffix(s[1], ".json")
	case slices.Contains([]string{"orgs", "groups", "users", "packages"}, root) && s[1] != "" && (!isNumber || c.flavour != gitlab):
		a.Resource, a.MayTouch = s[1], []string{s[1] + "/**"}
	case !slices.Contains([]string{"", "meta", "rate_limit", "version", "gists", "licenses", "gitignore", "emojis"}, root):
		a.MayTouch = []string{"**"} // it may list them all, or name one by its number
	}
	// A team's or a user's own routes can name a repository further on.
	i := slices.Index(s[1:], "repos") + 1
	if i > 0 && i+2 < len(s) && s[i+2] != "" && a.MayTouch != nil {
		a.MayTouch = append(a.MayTouch, s[i+1]+"/"+s[i+2])
	}
	a.MayTouchAny = strings.ContainsAny(a.Resource, ":*")
	return a
}
