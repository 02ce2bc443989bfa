package forge

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// route returns the request's route, or nil, and what its "**" stands for.
func (c *call) route(segments []string) (*route, string) {
	return c.flavour.find(c.Method, c.canonical(segments))
}

// canonical returns a path as the tables spell it.
func (c *call) canonical(segments []string) []string {
	segments = slices.Clone(segments)
	if c.flavour != gitlab && len(segments) > 1 && segments[0] == "repositories" {
		segments = append([]string{"repos", nowhere}, segments[1:]...) // by its number, as in a link to the next page
	}
	// GitLab takes a format after a path, and a branch's own name may end so too.
	if last := len(segments) - 1; c.flavour == gitlab && last >= 0 {
		segments[last] = strings.TrimSuffix(strings.TrimSuffix(segments[last], ".json"), ".txt")
	}
	return segments
}

func (c *call) needsBody() bool {
	r, _ := c.route(c.segments)
	return r != nil && slices.ContainsFunc(r.marks, func(mark string) bool {
		return mark == "quick" || strings.Contains(mark, "=") && !strings.HasSuffix(mark, "=@")
	})
}

func (c *call) restActions() []protocols.Action {
	r, spanned := c.route(c.segments)
	actions := c.classify(r, spanned)
	// A gateway may undo an escaped slash before the server routes.
	if start := min(len(c.segments), 2); byMethod[c.Method].Effect != protocols.Read {
		undone := slices.Concat(c.segments[:start], split(strings.Join(c.segments[start:], "/")))
		if other, spanned := c.route(undone); other != r && other != nil {
			actions = append(actions, c.classify(other, spanned)...)
		}
	}
	return actions
}

var (
	secretWord  = protocols.LazyRegexp(`(?i)token|secret|credential|password`)
	quickAction = protocols.LazyRegexp(`(?i)(^|[\r\n])\s*/(merge|rebase|ship)\b`)
)

func (c *call) classify(r *route, spanned string) []protocols.Action {
	a, plain := c.place(), byMethod[c.Method]
	a.Effect = plain.Effect
	if r == nil {
		r = &route{}
		// GitHub's table is whole, and so only a read that names no secret passes without being in it.
		belowRepository := strings.Join(c.segments[min(len(c.segments), 3):], "/")
		if c.flavour == github && (plain.Effect != protocols.Read || secretWord().MatchString(belowRepository)) {
			a = a.WithUnusualEffect(protocols.Unknown, "verbot's table has no such operation")
			a.MayTouchAny = true
		}
	}
	a.Verb, a.EquivalentVerb, a.Discovery = cmp.Or(r.verb, plain.Verb), plain.Verb, r.has("discovery")
	if r.has("merge") {
		a.Verb, a.Family = "merge", a.Verb
	}
	params := c.params()
	a, refs, anyRef := r.applyMarks(a, params, spanned)
	actions := onRefs(a, refs, anyRef)
	if r.has("quick") && params.anyText(quickAction().MatchString) {
		a.Verb, a.Note = "merge", "its text has a command that merges or rebases"
		actions = append(actions, onRefs(a, nil, true)...)
	}
	if r.has("secret") && c.Method != http.MethodDelete {
		secret := actions[0]
		secret.Effect, secret.UnusualEffect, secret.Note = protocols.Secret, r.verb == "", "the answer may hold a token or a stored secret"
		actions = withSecret(secret, actions)
	}
	return actions
}

// applyMarks follows the marks that set an effect or name refs, which notes.txt explains. It returns the refs
// that the request names, and whether it may change any other.
func (r *route) applyMarks(a protocols.Action, p params, spanned string) (_ protocols.Action, refs []string, anyRef bool) {
	anyRef = r.has("anyref")
	for _, mark := range r.marks {
		var effect protocols.Effect
		switch key, names, _ := strings.Cut(mark, "="); {
		case key == "if":
			name := p.firstSet(strings.Split(names, ","))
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
			given, sure := []string{spanned}, true
			if names != "@" {
				given, sure = p.first(strings.Split(names, "|"))
			}
			for _, name := range given {
				refs = append(refs, fullName(key, name))
			}
			anyRef = anyRef || !sure && (key != "tag" || p.unreadable) // with no branch, it takes the default one
			if key == "ref" && !sure && p.unreadable {
				a = a.WithUnusualEffect(protocols.Destructive, "its body cannot be read, and may name a replacement ref")
			}
		case effect.UnmarshalText([]byte(mark)) == nil && effect != protocols.Secret:
			a.Effect, a.UnusualEffect = effect, r.verb == "" && effect != protocols.Read
		}
	}
	return a, refs, anyRef
}

func fullName(kind, name string) string {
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

// onRefs returns an action for each ref, and one on the repository if it has none or may change any.
func onRefs(a protocols.Action, refs []string, anyRef bool) (actions []protocols.Action) {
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
		// GitHub also finds a branch as "heads/NAME".
		b.Parent, b.Resource, b.MayTouch = a.Resource, a.Resource+":"+
			ref, reaching(ref, strings.Replace(ref, "refs/heads/heads/", "refs/heads/", 1))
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

// place returns an action with only its resource set: a repository, an owner, or nowhere.
func (c *call) place() protocols.Action {
	a := protocols.Action{Resource: nowhere, ResourceHints: protocols.ResourceHints{HasSubresources: true}}
	s := append(slices.Clone(c.segments), "", "", "") // so that the first three are there
	isNumber := strings.Trim(s[1], "0123456789") == ""
	switch root := strings.ToLower(s[0]); {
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
