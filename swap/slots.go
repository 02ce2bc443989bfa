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

// A use is a credential in one value of its header, or in the URL.
type use struct {
	*issued
	inPath, inQuery bool

	index int // among the header's values, unless attached
	// The token goes between before and after, and that goes in Base64 after the scheme if basic is set.
	scheme, before, after string
	basic                 bool
	role                  tokenRole // of an OAuth credential's token
	sent                  *reading
}

// findSlots finds the slots that hold a placeholder, and refuses a request that holds another credential.
func (p *Plan) findSlots(r *protocols.Request, own []*issued, in Setting) error {
	if p.grant != nil && !slices.ContainsFunc(own, func(c *issued) bool { return c.Kind != OAuth }) {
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

func (p *Plan) findHeaderSlots(r *protocols.Request, own []*issued) error {
	var attached []string
	for _, c := range own {
		if c.Attach && !c.absent && !c.InURL() && (c.Covers == nil || c.Covers(r)) && !slices.Contains(attached, c.slot()) {
			attached = append(attached, c.slot())
			p.uses = append(p.uses, attach(c))
		}
	}
	for name, values := range r.Header {
		dropped := slices.Contains(attached, name) || name == "Authorization" && p.attaches()
		signed := p.isSigned(name)
		loggedIn := p.login != nil && name == "Authorization"
		if dropped || signed || loggedIn || !isKeyHeader(name, own) {
			continue
		}
		for i, value := range values {
			u, ok := locate(own, r.To, value)
			switch {
			case !ok && strings.TrimSpace(value) != "":
				return foreign(own, r.To, name+" header")
			case ok && u.slot() == name:
				u.index = i
				p.uses = append(p.uses, u)
			}
		}
	}
	offered := strings.Join(r.Header["Sec-Websocket-Protocol"], ",")
	if slices.ContainsFunc(keySubprotocols, func(mark string) bool { return strings.Contains(offered, mark) }) {
		return foreign(own, r.To, "WebSocket's list of protocols")
	}
	return nil
}

// attaches reports whether verbot adds a credential of its own accord, and so drops the guest's Authorization.
func (p *Plan) attaches() bool {
	return slices.ContainsFunc(p.uses, func(u use) bool { return u.Attach })
}

func foreign(own []*issued, to protocols.Endpoint, slot string) error {
	advice := "send its placeholder"
	c := own[max(slices.IndexFunc(own, func(c *issued) bool { return !c.absent }), 0)]
	switch {
	case c.absent:
		advice = "it is not set, so send none, or " + c.Source.Advice()
	case c.Kind == OAuth:
		advice = "send a placeholder of its login, or " + c.Source.Advice()
	case c.Attach:
		advice = "verbot attaches it, so send none"
	case c.Kind == Registry:
		advice = "verbot logs in to the registry, so send no login of your own"
	case c.Kind == AWS:
		advice = "sign with its placeholder keys, or with keys that STS has given for them in this run"
	case c.Env != "":
		advice += ", $" + c.Env
	}
	names := make([]string, len(own))
	for i, c := range own {
		names[i] = c.Name
	}
	return fmt.Errorf("%s takes only credential %s, and the %s holds another; %s", to.Host, strings.Join(names, " or "), slot, advice)
}

func attach(c *issued) use {
	u := use{issued: c}
	switch {
	case c.User != "":
		u.scheme, u.before, u.basic = "Basic ", c.User+":", true
	case c.slot() == "Authorization":
		u.scheme = "Bearer "
	}
	return u
}

// locate finds a placeholder that is the whole of a header's credential, or one half of Basic.
func locate(own []*issued, to protocols.Endpoint, value string) (use, bool) {
	scheme, token := cutScheme(value)
	user, password, basic := cutBasic(scheme, token)
	for _, c := range own {
		switch u := (use{issued: c, scheme: scheme, basic: basic}); {
		case c.Attach, c.Kind == AWS, c.Kind == Registry, c.Kind == Postgres: // none has a placeholder in a slot
		case c.Kind == OAuth:
			var ok bool
			u.role, ok = c.locateToken(to, token)
			if ok {
				u.basic = false
				return u, true
			} else if u.role, ok = c.locateToken(to, password); ok && !looksLikeToken(user) {
				u.before = user + ":"
				return u, true
			}
		case token == c.placeholder:
			u.basic = false
			return u, true
		// Forges take a token in either half, so the other half must not be one.
		case basic && password == c.placeholder && !looksLikeToken(user):
			u.before = user + ":"
			return u, true
		case basic && user == c.placeholder && !looksLikeToken(password):
			u.after = ":" + password
			return u, true
		}
	}
	return use{}, false
}

// fill puts a credential's real value into its slot.
func (u *use) fill(ctx context.Context, out *http.Request) (err error) {
	u.sent, err = u.await(ctx)
	if err != nil {
		return err
	}
	token := u.sent.value.Secret.Reveal()
	if u.role != "" {
		token = u.sent.value.account.byRole()[u.role].Reveal()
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

func (u *use) fillHeader(h http.Header, token string) {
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
