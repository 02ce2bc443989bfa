package swap

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"verbot/protocols"
)

const (
	exchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange"
	subjectField  = "subject_token"
	refreshGrant  = "refresh_token"
	refreshField  = "refresh_token"
)

// A grant is a request to the token endpoint of an OAuth credential.
type grant struct {
	*Issued
	tokenMessage
	// field has the placeholder of the token with role. Both are empty if the guest is signing in.
	field string
	role  tokenRole
}

// A GrantError is the reason to refuse a request to a token endpoint. Its text is safe to show to the guest.
type GrantError string

func (e GrantError) Error() string { return string(e) }

// findGrant takes a request to a token endpoint, and refuses one that could reach it unnoticed.
func (p *Plan) findGrant(r *protocols.Request, own []*Issued) error {
	var exact []*Issued
	var near *Issued
	for _, c := range own {
		if c.Kind != OAuth || !c.signIn().host().Matches(r.To) {
			continue
		}
		switch u := c.signIn().TokenURL; {
		case r.Path == u.EscapedPath() && r.Query == u.RawQuery && r.Method == http.MethodPost:
			exact = append(exact, c)
		case normalisedPath(r.Path) == normalisedPath(u.EscapedPath()) || hasGrantType(r):
			near = c
		}
	}
	if exact == nil {
		if near != nil {
			return fmt.Errorf("credential %s takes requests for tokens only as a POST to %s, written just so",
				near.Name, near.signIn().TokenURL)
		}
		return nil
	}
	m, err := readGrant(r)
	if err != nil {
		return fmt.Errorf("the request for tokens of credential %s cannot be read: %w", exact[0].Name, err)
	}
	grantType := m.get("grant_type")
	for _, c := range exact {
		switch role := c.roleOf(m.get(subjectField)); {
		case grantType == exchangeGrant && role != "":
			p.grant = &grant{c, m, subjectField, role}
		case grantType == refreshGrant && c.roleOf(m.get(refreshField)) == refreshRole:
			p.grant = &grant{c, m, refreshField, refreshRole}
		}
	}
	if p.grant != nil {
		return nil
	}
	if grantType == refreshGrant || m.get(refreshField) != "" {
		return foreignCredentialError(exact, r.To, refreshField+" field")
	}
	// The guest is signing in, with the first credential that lets it.
	c := exact[max(slices.IndexFunc(exact, func(c *Issued) bool { return c.signIn().Own != nil }), 0)]
	p.grant = &grant{Issued: c, tokenMessage: m}
	return nil
}

// conflictingCredential returns a credential that keeps the guest from signing in with another.
func (s *Set) conflictingCredential(ctx context.Context, c *Issued) *Issued {
	yieldsAt := c.signIn().YieldsAt
	if yieldsAt == nil {
		return nil
	}
	for _, other := range s.all {
		if other == c || other.Absent || !slices.ContainsFunc(other.Hosts, func(h Host) bool { return yieldsAt(h.endpoint()) }) {
			continue
		}
		if other.Kind != OAuth {
			return other
		}
		if _, err := other.signIn().load(ctx); !errors.Is(err, ErrAbsent) {
			return other
		}
	}
	return nil
}

// normalisedPath returns a path without all that some server ignores when it routes a request.
func normalisedPath(escaped string) string {
	for range 2 {
		if plain, err := url.PathUnescape(escaped); err == nil {
			escaped = plain
		}
	}
	segments := strings.Split(strings.ReplaceAll(strings.ToLower(escaped), `\`, "/"), "/")
	for i, s := range segments {
		if end := strings.IndexAny(s, ";#?\x00 "); end >= 0 {
			segments[i] = s[:end]
		}
	}
	cleaned := path.Clean("/" + strings.Join(segments, "/"))
	return strings.TrimSuffix(cleaned, path.Ext(cleaned))
}

// hasGrantType reports whether a request has the form of one for tokens, whatever its path.
func hasGrantType(r *protocols.Request) bool {
	if Param(r, "grant_type") != "" {
		return true
	}
	if !strings.Contains(string(r.Body), `"grant_type"`) {
		return false
	}
	m, err := parseTokenMessage(jsonType, r.Body)
	return err == nil && m.get("grant_type") != ""
}

func readGrant(r *protocols.Request) (tokenMessage, error) {
	if r.Partial || len(r.Body) > maxRewrittenBody {
		return tokenMessage{}, fmt.Errorf("its body did not come at once, or is larger than the limit of %d MiB", maxRewrittenBody>>20)
	}
	mediaType, _, _ := mime.ParseMediaType(strings.Join(r.Header["Content-Type"], ",")) // one that is malformed is of no known type
	m, err := parseTokenMessage(mediaType, r.Body)
	if err != nil {
		return m, err
	}
	for _, name := range m.names() {
		for _, decisive := range []string{"grant_type", refreshField, subjectField} {
			if strings.EqualFold(name, decisive) && (name != decisive || len(m.form[name]) > 1) {
				return m, fmt.Errorf("it has to give %s once, in lower case", decisive)
			}
		}
	}
	return m, nil
}

// locateToken finds the placeholder of a token that the credential's hosts take in a header.
func (c *Issued) locateToken(to protocols.Endpoint, token string) (tokenRole, bool) {
	role := c.roleOf(token)
	return role, role != "" && role != refreshRole && slices.ContainsFunc(c.resources, func(h Host) bool { return h.Matches(to) })
}
