package swap

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Plan is what will be done to one request's credentials. Making it reads no secret.
type Plan struct {
	set  *Set
	to   protocols.Endpoint
	uses []use
}

// A use is a credential in one value of its header.
type use struct {
	*issued
	index int // among the header's values, unless attached
	// The token goes between before and after, and that goes in Base64 after the scheme if basic is set.
	scheme, before, after string
	basic                 bool
	sent                  *reading
}

// Plan finds the slots that a request's credentials go in. It returns nil if no credential names the host.
// An error is the reason to refuse the request.
func (s *Set) Plan(r *protocols.Request, encrypted bool) (*Plan, error) {
	own := s.issuedFor(r.To)
	if own == nil {
		return nil, nil
	}
	p := &Plan{set: s, to: r.To}
	slots, attached := slices.Clone(keyHeaders), []string{}
	for _, c := range own {
		if !slices.Contains(slots, c.slot()) {
			slots = append(slots, c.slot())
		}
		if c.Attach && !c.absent && !slices.Contains(attached, c.slot()) {
			attached = append(attached, c.slot())
			p.uses = append(p.uses, attach(c))
		}
	}
	for name, values := range r.Header {
		slot := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")) // CGI cannot tell the two apart
		dropped := slices.Contains(attached, name) || len(attached) > 0 && name == "Authorization"
		if dropped || !slices.Contains(slots, slot) {
			continue
		}
		for i, value := range values {
			u, ok := locate(own, value)
			switch {
			case !ok && strings.TrimSpace(value) != "":
				return nil, foreign(own, r.To, name+" header")
			case ok && u.slot() == name:
				u.index = i
				p.uses = append(p.uses, u)
			}
		}
	}
	for name, value := range fields(r) {
		isOurs := slices.ContainsFunc(own, func(c *issued) bool { return c.placeholder == value })
		if !isOurs && value != "" && isKeyParam(name, value) {
			return nil, foreign(own, r.To, strings.ToLower(name)+" parameter")
		}
	}
	return p, p.check(encrypted)
}

func (p *Plan) check(encrypted bool) error {
	addr, _ := p.to.Addr()
	for _, u := range p.uses {
		switch {
		case !encrypted && !addr.IsLoopback():
			return fmt.Errorf("credential %s is sent over TLS only; use an https URL", u.Name)
		case u.Ask:
			return fmt.Errorf("credential %s needs the user's approval, and this version of verbot cannot ask for it", u.Name)
		}
	}
	return nil
}

func foreign(own []*issued, to protocols.Endpoint, slot string) error {
	advice := "send its placeholder"
	switch c := own[0]; {
	case !slices.ContainsFunc(own, func(c *issued) bool { return !c.absent }):
		advice = "it is not set, so send none, or " + c.Source.Advice()
	case c.Attach:
		advice = "verbot attaches it, so send none"
	case c.Env != "":
		advice += ", $" + c.Env
	}
	return fmt.Errorf("%s takes only credential %s, and the %s holds another; %s", to.Host, own[0].Name, slot, advice)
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
func locate(own []*issued, value string) (use, bool) {
	scheme, token := cutScheme(value)
	user, password, basic := cutBasic(scheme, token)
	for _, c := range own {
		switch u := (use{issued: c, scheme: scheme, basic: basic}); {
		case c.Attach:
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

// Credentials returns the names of the credentials that the request uses.
func (p *Plan) Credentials() []string {
	var names []string
	for _, u := range p.uses {
		names = append(names, u.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Apply puts the real values into h, which must be the outbound copy of the request's header.
// The error is a *SourceError, or that of the context.
func (p *Plan) Apply(ctx context.Context, h http.Header) error {
	if slices.ContainsFunc(p.uses, func(u use) bool { return u.Attach }) {
		delete(h, "Authorization")
	}
	for i := range p.uses {
		u := &p.uses[i]
		r := u.cell.current(u.TTL)
		select {
		case <-r.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if r.err != nil {
			return sourceError(&u.Credential, r.err)
		}
		value := u.before + r.secret.Reveal() + u.after
		if u.basic {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		if u.sent = r; u.Attach {
			h[u.slot()] = []string{u.scheme + value}
		} else {
			h[u.slot()][u.index] = u.scheme + value
		}
	}
	p.set.vault.cookies.filter(h)
	return nil
}

// Answered takes note of the response. After a 401 it reads the sources again, and reports whether one
// has a new value, with which the request is worth another try.
func (p *Plan) Answered(ctx context.Context, resp *http.Response) (renewed bool) {
	p.set.vault.cookies.remember(resp.Header)
	if resp.StatusCode != http.StatusUnauthorized {
		return false
	}
	for _, u := range p.uses {
		u.cell.reject(u.sent)
		r := u.cell.current(u.TTL)
		select {
		case <-r.ready:
			renewed = renewed || r.err == nil && r.secret.Reveal() != u.sent.secret.Reveal()
		case <-ctx.Done():
			return false
		}
	}
	return renewed
}
