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

// masksTable lists the members of responses that hold secrets. Its first lines describe the format.
//
//go:embed masks.txt
var masksTable string

// maskedValue replaces a secret in a response.
const maskedValue = "vbt_masked"

// A maskMode is how a member's value is masked. masks.txt explains each.
type maskMode string

const (
	maskToken         maskMode = "token"
	maskURLCredential maskMode = "login"
	maskWebhookURL    maskMode = "hook"
	maskDownloadLink  maskMode = "link"
	skipFile          maskMode = "file"
)

// The sections of masks.txt for GraphQL: at any host that may be a forge, and at one that is known to be.
const (
	anyGraphQL   apiFlavour = "graphql"
	forgeGraphQL apiFlavour = "forge-graphql"
)

// A maskRule is a line of masks.txt.
type maskRule struct {
	pattern []string // nil for the operations that are secret
	mode    maskMode
	members []string
}

var maskRules = sync.OnceValue(func() map[apiFlavour][]maskRule {
	rules := map[apiFlavour][]maskRule{}
	var under apiFlavour
	for row := range protocols.Rows(masksTable) {
		if len(row) == 1 {
			under = apiFlavour(row[0])
			continue
		}
		rule := maskRule{mode: maskMode(row[1]), members: row[2:]}
		if row[0] != "secret" {
			rule.pattern = splitPath(row[0])
		}
		rules[under] = append(rules[under], rule)
	}
	return rules
})

// A responseMask is the protocols.Mask of one request.
type responseMask struct {
	rules []maskRule
	// maskRedirects is set if a redirect may lead to a download link.
	maskRedirects bool
	// mayBeFile says that the response is a stored file unless its type is plain JSON.
	mayBeFile bool
	// isKnownForge is set if the host is a forge, whose JSON is valid. Another service's may have a NaN in it.
	isKnownForge bool
}

// MaskNeeds asks for a GraphQL document, whose aliases name the members of the response.
func (Decoder) MaskNeeds(r *protocols.Request) protocols.BodyNeed {
	c := parseRequest(r)
	if c != nil && c.graphQL && !strings.HasPrefix(protocols.MediaType(r.Header), "multipart/") {
		return protocols.WholeBody
	}
	return protocols.NoBody
}

// Mask finds which members of the response may hold a secret.
func (Decoder) Mask(r *protocols.Request, isKnownForge bool) (protocols.Mask, error) {
	c := parseRequest(r)
	if c == nil {
		return nil, nil
	}
	isKnownForge = isKnownForge || r.To.Host == "api.github.com" || r.To.Host == "gitlab.com"
	if c.graphQL {
		return c.graphQLMask(isKnownForge)
	}
	if !isKnownForge && c.flavour == github && !c.isGitHubPath() {
		return nil, nil // another service's API, below /api/v3 or at a host whose name starts with "api."
	}
	return c.restMask(isKnownForge)
}

// isGitHubPath reports whether the path, as the most lenient server reads it, is one of GitHub's API.
func (c *apiRequest) isGitHubPath() bool {
	lenient, _ := protocols.Segments(c.Path)
	if version, root := apiVersion(lenient); flavourByRoot[version] == github {
		lenient = lenient[len(root):]
	}
	asRead := &protocols.Request{To: c.To, Method: http.MethodGet} // which an override may make it
	return looksLikeGitHub(c.Request, lenient) || c.MethodInDoubt() && looksLikeGitHub(asRead, lenient) ||
		protocols.StartsWith(lenient, "admin", "hooks") || protocols.StartsWith(lenient, "organizations")
}

func (c *apiRequest) restMask(isKnownForge bool) (protocols.Mask, error) {
	m := &responseMask{maskRedirects: c.flavour == github, isKnownForge: isKnownForge}
	segments := c.segments
	// Such a request may be any operation. Gitea's root is that of many other services too, whose responses should stay whole.
	ambiguous := c.ambiguity != nil && (!errors.Is(c.ambiguity, protocols.ErrQuery) || c.MethodInDoubt())
	anyOperation := ambiguous && (isKnownForge || c.flavour != gitea)
	if ambiguous {
		lenient, _ := protocols.Segments(c.Path)
		_, root := apiVersion(lenient)
		segments = lenient[len(root):min(len(lenient), maxSegments)]
	}
	route, _ := c.findRoute(segments)
	segments = c.canonicalPath(segments)
	isSecret := route != nil && route.hasAnnotation("secret")
	for _, rule := range maskRules()[c.flavour] {
		applies := isSecret
		if rule.pattern != nil {
			_, applies = matchPath(rule.pattern, segments)
		}
		switch {
		case !applies && !anyOperation:
		case rule.mode != skipFile:
			m.rules = append(m.rules, rule)
		case !ambiguous:
			return nil, nil
		}
	}
	if m.rules == nil {
		return nil, nil
	}
	m.mayBeFile = !ambiguous && c.flavour == github && route != nil && slices.Contains(fileOperations, route.verb)
	if c.writesMaskedValue(m.rules) {
		return nil, &protocols.RefusalError{By: "mask",
			Reason: "it would store " + maskedValue + ", which stands for a secret that was taken out " +
				"of an earlier response; leave that field out, or have the rule list secret"}
	}
	return m, nil
}

// fileOperations respond with a file's metadata or with its content, depending on the Accept header.
var fileOperations = []string{"repos/get-content", "repos/get-readme", "repos/get-readme-in-directory"}

// writesMaskedValue reports whether a request writes a masked value back to a setting. Elsewhere, as in a comment, it is only text.
func (c *apiRequest) writesMaskedValue(rules []maskRule) bool {
	if c.IsGetOrHead() || !strings.Contains(c.Query, maskedValue) && !bytes.Contains(c.Body, []byte(maskedValue)) {
		return false
	}
	isSetting := func(rule maskRule) bool {
		isRemote := slices.Contains(rule.members, "url") || slices.Contains(rule.members, "vcs_url")
		return rule.mode == maskWebhookURL || rule.pattern == nil || isRemote
	}
	importURLs, _ := c.params().all("import_url")
	return slices.ContainsFunc(rules, isSetting) || strings.Contains(strings.Join(importURLs, " "), maskedValue)
}

func (c *apiRequest) graphQLMask(isKnownForge bool) (protocols.Mask, error) {
	m := &responseMask{rules: slices.Clone(maskRules()[anyGraphQL]), isKnownForge: isKnownForge}
	if isKnownForge {
		m.rules = append(m.rules, maskRules()[forgeGraphQL]...)
	}
	fields, err := c.selectedFields()
	if err != nil && isKnownForge {
		return nil, &protocols.RefusalError{By: "mask", Reason: "verbot cannot tell which tokens the response would hold, since " +
			err.Error() + "; send the query as JSON, or have the rule list secret"}
	}
	add := func(field *ast.Field, mode maskMode) {
		m.rules = append(m.rules, maskRule{mode: mode, members: []string{field.Alias}})
	}
	named := m.rules
	selects := func(names ...string) bool {
		return slices.ContainsFunc(fields, func(f *ast.Field) bool { return slices.Contains(names, f.Name) })
	}
	hasVariables := selects("ciVariables", "manualVariables") || isKnownForge && selects("variables")
	hasTokens := isKnownForge || selects("pipelineTriggers")
	for _, field := range fields {
		mode := maskModeOf(named, "", field.Name)
		switch {
		case mode != "":
			add(field, mode)
		case hasTokens && slices.Contains(secretFields, field.Name), hasVariables && field.Name == "value":
			add(field, maskToken)
		}
	}
	if err == nil && len(m.rules) == len(named) {
		return nil, nil
	}
	return m, nil
}

// selectedFields returns the fields at every depth of each operation in a request.
func (c *apiRequest) selectedFields() (fields []*ast.Field, err error) {
	if c.ambiguity != nil {
		return nil, c.ambiguity
	}
	messages, err := c.graphQLRequests()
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
		fields = append(fields, operation{doc: doc}.descendants(root)...)
		if len(fields) > maxTokens {
			return nil, errTooManyTokens
		}
	}
	return fields, nil
}

// maskModeOf returns how to mask a member of an object that is itself the member parent, or "".
func maskModeOf(rules []maskRule, parent, name string) maskMode {
	for _, rule := range rules {
		for _, member := range rule.members {
			within, glob, nested := strings.Cut(member, ".")
			if !nested {
				glob = member
			}
			if (!nested || within == parent) && protocols.MatchSegment(glob, name) {
				return rule.mode
			}
		}
	}
	return ""
}

// Apply masks JSON under each content type that a forge can be asked to send it as, such as GitHub's JSONP and GitLab's ".txt".
func (m *responseMask) Apply(h http.Header, seal protocols.SealLink) func(io.Reader) io.Reader {
	if location := h.Get("Location"); m.maskRedirects && location != "" {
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
		return newJSONMasker(body, isScript, m.isKnownForge && (isJSON || isScript), func(parent, name string) func(string) string {
			return maskModeOf(m.rules, parent, name).maskFunc(seal)
		})
	}
}
