package forge

import (
	"bytes"
	_ "embed"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"

	"verbot/protocols"
)

// masksTable has its format in its first lines.
//
//go:embed masks.txt
var masksTable string

// masked stands in a response for a secret.
const masked = "vbt_masked"

// A treatment is how a member's value is masked. masks.txt explains each.
type treatment string

const (
	asToken treatment = "token"
	asLogin treatment = "login"
	asHook  treatment = "hook"
	asLink  treatment = "link"
	asFile  treatment = "file"
)

// The sections of masks.txt for GraphQL: at any host that may be a forge, and at one that is known to be.
const (
	anyGraphQL   flavour = "graphql"
	forgeGraphQL flavour = "forge-graphql"
)

// A maskRule is a line of masks.txt.
type maskRule struct {
	pattern   []string // nil for the operations that are secret
	treatment treatment
	members   []string
}

var maskRules = sync.OnceValue(func() map[flavour][]maskRule {
	rules := map[flavour][]maskRule{}
	var under flavour
	for row := range protocols.Rows(masksTable) {
		if len(row) == 1 {
			under = flavour(row[0])
			continue
		}
		rule := maskRule{treatment: treatment(row[1]), members: row[2:]}
		if row[0] != "secret" {
			rule.pattern = split(row[0])
		}
		rules[under] = append(rules[under], rule)
	}
	return rules
})

// A mask is the protocols.Mask of one request.
type mask struct {
	rules []maskRule
	// redirects says that a redirect may be to a download link.
	redirects bool
	// mayBeFile says that the response is a stored file unless its type is plain JSON.
	mayBeFile bool
	// certain says that the host is a forge, whose JSON is valid. Another service's may have a NaN in it.
	certain bool
}

// MaskNeeds asks for a GraphQL document, whose aliases name the members of the response.
func (Decoder) MaskNeeds(r *protocols.Request) protocols.BodyNeed {
	c := locate(r)
	if c != nil && c.graphQL && !strings.HasPrefix(protocols.MediaType(r.Header), "multipart/") {
		return protocols.WholeBody
	}
	return protocols.NoBody
}

// Mask finds which members of the response may hold a secret.
func (Decoder) Mask(r *protocols.Request, certain bool) (protocols.Mask, error) {
	c := locate(r)
	if c == nil {
		return nil, nil
	}
	certain = certain || r.To.Host == "api.github.com" || r.To.Host == "gitlab.com"
	if c.graphQL {
		return c.graphQLMask(certain)
	}
	if !certain && c.flavour == github && !c.hasGitHubsPath() {
		return nil, nil // another service's API, below /api/v3 or at a host whose name starts with "api."
	}
	return c.restMask(certain)
}

// hasGitHubsPath reports whether the path, as the most lenient server reads it, is one of GitHub's API.
func (c *call) hasGitHubsPath() bool {
	lenient, _ := protocols.Segments(c.Path)
	if version, root := versionOf(lenient); roots[version] == github {
		lenient = lenient[len(root):]
	}
	asRead := &protocols.Request{To: c.To, Method: http.MethodGet} // which an override may make it
	return looksLikeGitHub(c.Request, lenient) || c.MethodInDoubt() && looksLikeGitHub(asRead, lenient) ||
		protocols.StartsWith(lenient, "admin", "hooks") || protocols.StartsWith(lenient, "organizations")
}

func (c *call) restMask(certain bool) (protocols.Mask, error) {
	m := &mask{redirects: c.flavour == github, certain: certain}
	segments := c.segments
	// Such a request may be any operation. Gitea's root is that of many other services too, whose responses should stay whole.
	ambiguous := c.doubt != nil && (!errors.Is(c.doubt, protocols.ErrQuery) || c.MethodInDoubt())
	anyOperation := ambiguous && (certain || c.flavour != gitea)
	if ambiguous {
		lenient, _ := protocols.Segments(c.Path)
		_, root := versionOf(lenient)
		segments = lenient[len(root):min(len(lenient), maxSegments)]
	}
	route, _ := c.route(segments)
	segments = c.canonical(segments)
	isSecret := route != nil && route.has("secret")
	for _, rule := range maskRules()[c.flavour] {
		applies := isSecret
		if rule.pattern != nil {
			_, applies = match(rule.pattern, segments)
		}
		switch {
		case !applies && !anyOperation:
		case rule.treatment != asFile:
			m.rules = append(m.rules, rule)
		case !ambiguous:
			return nil, nil
		}
	}
	if m.rules == nil {
		return nil, nil
	}
	m.mayBeFile = !ambiguous && c.flavour == github && route != nil && slices.Contains(fileOperations, route.verb)
	if c.storesMask(m.rules) {
		return nil, &protocols.RefusalError{By: "mask",
			Reason: "it would store " + masked + ", which stands for a secret that was taken out " +
				"of an earlier response; leave that field out, or have the rule list secret"}
	}
	return m, nil
}

// fileOperations answer with a file's description or with the file, by the Accept header.
var fileOperations = []string{"repos/get-content", "repos/get-readme", "repos/get-readme-in-directory"}

// storesMask reports whether a request writes a masked value back to a setting. Elsewhere, as in a comment, it is only text.
func (c *call) storesMask(rules []maskRule) bool {
	if c.IsGetOrHead() || !strings.Contains(c.Query, masked) && !bytes.Contains(c.Body, []byte(masked)) {
		return false
	}
	isSetting := func(rule maskRule) bool {
		isRemote := slices.Contains(rule.members, "url") || slices.Contains(rule.members, "vcs_url")
		return rule.treatment == asHook || rule.pattern == nil || isRemote
	}
	importURLs, _ := c.params().all("import_url")
	return slices.ContainsFunc(rules, isSetting) || strings.Contains(strings.Join(importURLs, " "), masked)
}

func (c *call) graphQLMask(certain bool) (protocols.Mask, error) {
	m := &mask{rules: slices.Clone(maskRules()[anyGraphQL]), certain: certain}
	if certain {
		m.rules = append(m.rules, maskRules()[forgeGraphQL]...)
	}
	fields, err := c.selectedFields()
	if err != nil && certain {
		return nil, &protocols.RefusalError{By: "mask", Reason: "verbot cannot tell which tokens the response would hold, since " +
			err.Error() + "; send the query as JSON, or have the rule list secret"}
	}
	add := func(field *ast.Field, how treatment) {
		m.rules = append(m.rules, maskRule{treatment: how, members: []string{field.Alias}})
	}
	named := m.rules
	selects := func(names ...string) bool {
		return slices.ContainsFunc(fields, func(f *ast.Field) bool { return slices.Contains(names, f.Name) })
	}
	hasVariables := selects("ciVariables", "manualVariables") || certain && selects("variables")
	hasTokens := certain || selects("pipelineTriggers")
	for _, field := range fields {
		how := treatmentOf(named, "", field.Name)
		switch {
		case how != "":
			add(field, how)
		case hasTokens && slices.Contains(secretFields, field.Name), hasVariables && field.Name == "value":
			add(field, asToken)
		}
	}
	if err == nil && len(m.rules) == len(named) {
		return nil, nil
	}
	return m, nil
}

// selectedFields returns the fields at every depth of each operation in a request.
func (c *call) selectedFields() (fields []*ast.Field, err error) {
	if c.doubt != nil {
		return nil, c.doubt
	}
	messages, err := c.messages()
	if err != nil {
		return nil, err
	}
	for _, m := range messages {
		doc, err := m.parse()
		if err != nil {
			return nil, err
		}
		// All of them are read as one, so that each fragment is followed once.
		root := &ast.Field{}
		for _, op := range doc.Operations {
			root.SelectionSet = append(root.SelectionSet, op.SelectionSet...)
		}
		fields = append(fields, operation{doc: doc}.below(root)...)
		if len(fields) > maxTokens {
			return nil, errTooManyTokens
		}
	}
	return fields, nil
}

// treatmentOf returns how to mask a member of an object that is itself the member parent, or "".
func treatmentOf(rules []maskRule, parent, name string) treatment {
	for _, rule := range rules {
		for _, member := range rule.members {
			within, glob, nested := strings.Cut(member, ".")
			if !nested {
				glob = member
			}
			if (!nested || within == parent) && protocols.MatchSegment(glob, name) {
				return rule.treatment
			}
		}
	}
	return ""
}

// Apply masks JSON under each type that a forge can be asked to give it: GitHub's JSONP, and GitLab's ".txt".
func (m *mask) Apply(h http.Header, seal protocols.SealLink) func(io.Reader) io.Reader {
	if location := h.Get("Location"); m.redirects && location != "" {
		h.Set("Location", seal(location, "token"))
	}
	kind := protocols.MediaType(h)
	isScript := strings.HasSuffix(kind, "javascript")
	isJSON := strings.HasSuffix(kind, "json")
	switch {
	case !isJSON && !isScript && kind != "text/plain" && kind != "":
		return nil
	case m.mayBeFile && (strings.Contains(kind, ".raw") || !isJSON && !isScript):
		return nil
	case strings.HasPrefix(strings.ToLower(h.Get("Content-Disposition")), "attachment"):
		return nil
	}
	return func(body io.Reader) io.Reader {
		return newJSONMasker(body, isScript, m.certain && (isJSON || isScript), func(parent, name string) func(string) string {
			return treatmentOf(m.rules, parent, name).change(seal)
		})
	}
}
