package swap

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"verbot/internal/protocols"
)

// A use is a credential in one value of its header.
type use struct {
	*issued
	index int // among the header's values, unless attached
	// The token goes between before and after, and that goes in Base64 after the scheme if basic is set.
	scheme, before, after string
	basic                 bool
	role                  tokenRole // of an OAuth credential's token
	sent                  *reading
}

// findSlots finds the header values that hold a placeholder, and refuses those that hold another credential.
func (p *Plan) findSlots(r *protocols.Request, own []*issued) error {
	if p.grant != nil && !slices.ContainsFunc(own, func(c *issued) bool { return c.Kind != OAuth }) {
		return nil // what a token endpoint finds there is the client's name and secret, not an account's
	}
	slots, attached := slices.Clone(keyHeaders), []string{}
	for _, c := range own {
		if !slices.Contains(slots, c.slot()) {
			slots = append(slots, c.slot())
		}
		if c.Attach && !c.absent && (c.Covers == nil || c.Covers(r)) && !slices.Contains(attached, c.slot()) {
			attached = append(attached, c.slot())
			p.uses = append(p.uses, attach(c))
		}
	}
	for name, values := range r.Header {
		slot := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")) // CGI cannot tell the two apart
		dropped := slices.Contains(attached, name) || len(attached) > 0 && name == "Authorization"
		signed := p.signing != nil && (name == "Authorization" || name == "X-Amz-Security-Token")
		loggedIn := p.login != nil && name == "Authorization"
		if dropped || signed || loggedIn || !slices.Contains(slots, slot) {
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
	if strings.Contains(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), ".bearer.authorization.k8s.io.") {
		return foreign(own, r.To, "WebSocket's list of protocols")
	}
	for name, value := range fields(r) {
		isOurs := slices.ContainsFunc(own, func(c *issued) bool { return c.placeholder == value })
		if !isOurs && value != "" && isKeyParam(name, value) {
			return foreign(own, r.To, strings.ToLower(name)+" parameter")
		}
	}
	return nil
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
			if u.role, ok = c.locateToken(to, token); ok {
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
func (u *use) fill(ctx context.Context, h http.Header) (err error) {
	if u.sent, err = u.await(ctx); err != nil {
		return err
	}
	token := u.sent.value.Secret.Reveal()
	if u.role != "" {
		token = u.sent.value.account.byRole()[u.role].Reveal()
	}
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
	return nil
}
