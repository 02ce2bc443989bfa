package swap

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A substitution is a credential in one value of its header, or in the URL.
type substitution struct {
	*Issued
	inPath, inQuery bool

	index int // among the header's values, unless attached
	// The token goes between before and after, and that goes in Base64 after the scheme if basic is set.
	scheme, before, after string
	basic                 bool
	role                  tokenRole // of an OAuth credential's token
	sent                  *Reading
}

// findSlots finds the slots that hold a placeholder, and refuses a request that holds another credential.
func (p *Plan) findSlots(r *protocols.Request, own []*Issued, in RequestInfo) error {
	if p.grant != nil && !slices.ContainsFunc(own, func(c *Issued) bool { return c.Kind != OAuth }) {
		return nil // what a token endpoint finds there is the client's name and secret, not an account's
	}
	if err := p.findPathSlot(r, own, in.PathKey); err != nil {
		return err
	}
	p.findQuerySlots(r, own)
	if err := p.findHeaderSlots(r, own); err != nil {
		return err
	}
	return p.findForeignParams(r, own, in.Encoded)
}

func (p *Plan) findHeaderSlots(r *protocols.Request, own []*Issued) error {
	var attached []string
	for _, c := range own {
		if c.Attach && !c.Absent && !c.InURL() && (c.Covers == nil || c.Covers(r)) && !slices.Contains(attached, c.slot()) {
			attached = append(attached, c.slot())
			p.substitutions = append(p.substitutions, attachedSubstitution(c))
		}
	}
	checked := p.handling().Headers
	for name, values := range r.Header {
		dropped := slices.Contains(attached, name) || name == "Authorization" && p.attaches()
		if dropped || slices.Contains(checked, name) || !isKeyHeader(name, own) {
			continue
		}
		for i, value := range values {
			u, ok := findPlaceholder(own, r.To, value)
			switch {
			case !ok && strings.TrimSpace(value) != "":
				return foreignCredentialError(own, r.To, name+" header")
			case ok && u.slot() == name:
				u.index = i
				p.substitutions = append(p.substitutions, u)
			}
		}
	}
	offered := strings.Join(r.Header["Sec-Websocket-Protocol"], ",")
	if slices.ContainsFunc(keySubprotocols, func(mark string) bool { return strings.Contains(offered, mark) }) {
		return foreignCredentialError(own, r.To, "WebSocket's list of protocols")
	}
	return nil
}

// attaches reports whether verbot adds a credential of its own accord, and so drops the guest's Authorization.
func (p *Plan) attaches() bool {
	return slices.ContainsFunc(p.substitutions, func(u substitution) bool { return u.Attach })
}

func foreignCredentialError(own []*Issued, to protocols.Endpoint, slot string) error {
	advice := "send its placeholder"
	c := own[max(slices.IndexFunc(own, func(c *Issued) bool { return !c.Absent }), 0)]
	switch {
	case c.Absent:
		advice = "it is not set, so send none, or " + c.Source.Advice()
	case c.Kind == OAuth:
		advice = "send a placeholder of its login, or " + c.Source.Advice()
	case c.Attach:
		advice = "verbot attaches it, so send none"
	case c.Kind.Advice != "":
		advice = c.Kind.Advice
	case c.Env != "":
		advice += ", $" + c.Env
	}
	names := make([]string, len(own))
	for i, c := range own {
		names[i] = c.Name
	}
	return fmt.Errorf("%s takes only credential %s, and the %s holds another; %s", to.Host, strings.Join(names, " or "), slot, advice)
}

func attachedSubstitution(c *Issued) substitution {
	u := substitution{Issued: c}
	switch {
	case c.User != "":
		u.scheme, u.before, u.basic = "Basic ", c.User+":", true
	case c.slot() == "Authorization":
		u.scheme = "Bearer "
	}
	return u
}

// findPlaceholder finds a placeholder that is the whole of a header's credential, or one half of Basic.
func findPlaceholder(own []*Issued, to protocols.Endpoint, value string) (substitution, bool) {
	scheme, token := CutScheme(value)
	user, password, basic := CutBasic(scheme, token)
	for _, c := range own {
		u := substitution{Issued: c, scheme: scheme, basic: basic}
		switch {
		case c.Attach, c.Kind.NotInHeaders: // none has a placeholder in a slot
		case c.Kind == OAuth:
			if role, ok := c.locateToken(to, token); ok {
				u.role = role
				u.basic = false
				return u, true
			}
			if role, ok := c.locateToken(to, password); ok && !looksLikeToken(user) {
				u.role = role
				u.before = user + ":"
				return u, true
			}
		case token == c.Placeholder:
			u.basic = false
			return u, true
		// Forges take a token in either half, so the other half must not be one.
		case basic && password == c.Placeholder && !looksLikeToken(user):
			u.before = user + ":"
			return u, true
		case basic && user == c.Placeholder && !looksLikeToken(password):
			u.after = ":" + password
			return u, true
		}
	}
	return substitution{}, false
}

// fill puts a credential's real value into its slot.
func (u *substitution) fill(ctx context.Context, out *http.Request) (err error) {
	u.sent, err = u.Read(ctx)
	if err != nil {
		return err
	}
	token := u.sent.Value.Secret.Reveal()
	if u.role != "" {
		token = u.sent.Value.account.byRole()[u.role].Reveal()
	}
	switch {
	case u.inPath:
		out.URL.Opaque = strings.Replace(out.URL.Opaque, pathMark, url.PathEscape(token), 1)
	case u.inQuery:
		out.URL.RawQuery = u.fillQuery(out.URL.RawQuery, token)
	default:
		u.fillHeader(out.Header, token)
	}
	return nil
}

func (u *substitution) fillHeader(h http.Header, token string) {
	value := u.before + token + u.after
	if u.basic {
		value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	switch {
	case u.Attach:
		h[u.slot()] = []string{u.scheme + value}
	case token == "":
		h[u.slot()][u.index] = "" // a certificate stands in its place
	default:
		h[u.slot()][u.index] = u.scheme + value
	}
	maps.Copy(h, u.Identity)
}
