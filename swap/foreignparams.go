package swap

import (
	"cmp"
	"slices"
	"strings"

	"verbot/protocols"
)

// A paramCheck refuses the parameters that would log a request in to another account than a credential's.
type paramCheck struct {
	own []*Issued
	to  protocols.Endpoint
	// signed says that a signature covers the request. Such APIs have ordinary parameters called Key and AuthToken.
	signed bool
	// authenticated says that the request carries one of the host's own credentials.
	authenticated bool
	scanners      []paramScanner
}

// A paramLocation is where in a request a parameter stands.
type paramLocation uint8

const (
	inForm paramLocation = iota // or in the query
	inMultipart
	inJSON
)

// checkQuery also leaves alone a parameter that verbot drops, to attach its own.
func (k *paramCheck) checkQuery(query string, attached []string) error {
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(field string) bool { return slices.Contains(attached, paramName(field)) })
	for name, value := range formFields(strings.Join(kept, "&")) {
		if err := k.check(name, value, inForm); err != nil {
			return err
		}
	}
	return nil
}

// checkBody takes the next piece of the body.
func (k *paramCheck) checkBody(piece []byte, last bool) (err error) {
	for _, scanner := range k.scanners {
		malformed := scanner.scan(piece, last, func(name, value string) { err = cmp.Or(err, k.check(name, value, scanner.location())) })
		err = cmp.Or(err, malformed)
	}
	return err
}

// check judges one parameter.
func (k *paramCheck) check(name, value string, at paramLocation) error {
	if value == "" || !k.isCredential(queryUnescape(name), value, at) || k.isPlaceholder(value) { // a gateway may decode a name again
		return nil
	}
	return foreignCredentialError(k.own, k.to, shownName(name)+" parameter")
}

func (k *paramCheck) isPlaceholder(value string) bool {
	return slices.ContainsFunc(k.own, func(c *Issued) bool { return c.Placeholder == value || c.Kind == OAuth && c.roleOf(value) != "" })
}

func (k *paramCheck) isCredential(name, value string, at paramLocation) bool {
	folded := foldName(name)
	isSlot := func(c *Issued) bool { return c.Query != "" && foldName(c.Query) == folded }
	switch {
	case slices.ContainsFunc(k.own, isSlot) && (at == inForm || !slices.Contains(ambiguousParams, folded)):
		return true
	case folded == "httpheaders": // Google's way for a browser to send headers in the URL
		return k.holdsKeyHeader(value)
	case at == inJSON && k.authenticated && k.isData(folded, strings.TrimSpace(value)):
		return false
	case isKeyParam(name, value):
		return true
	case k.signed || !slices.Contains(ambiguousParams, folded):
		return false
	case folded == "key" && at == inForm && (k.isGoogle() || isMixedCaseKey(value)):
		return true
	}
	return slices.ContainsFunc(k.own, func(c *Issued) bool { return c.resembles(strings.TrimSpace(value)) })
}

// isData reports whether a JSON member of an authenticated request could not log in to this service, whatever it is
// called: Plaid's access_token names a bank link, and the api_key that Vault stores is another service's.
func (k *paramCheck) isData(folded, value string) bool {
	if slices.Contains(gitLabTokenParams, folded) && slices.ContainsFunc(k.own, (*Issued).isForCodeHost) {
		return false
	}
	_, token := CutScheme(value)
	return !slices.ContainsFunc(k.own, func(c *Issued) bool { return c.resembles(token) || sameIssuer(c.Placeholder, token) })
}

// isGoogle reports whether the host is one of Google's APIs, where "key" is a system parameter.
func (k *paramCheck) isGoogle() bool {
	return strings.HasSuffix(k.to.Host, ".googleapis.com") || slices.ContainsFunc(k.own, func(c *Issued) bool {
		return c.Header == "X-Goog-Api-Key" || strings.HasPrefix(c.Placeholder, "AIza")
	})
}

func (k *paramCheck) holdsKeyHeader(lines string) bool {
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(line, ":")
		_, token := CutScheme(strings.TrimSpace(value))
		if isKeyHeader(name, k.own) && !k.isPlaceholder(token) {
			return true
		}
	}
	return false
}

// findForeignParams checks the query, and as much of the body as is at hand.
func (p *Plan) findForeignParams(r *protocols.Request, own []*Issued, sent *EncodedBody) error {
	k := &paramCheck{own: own, to: r.To, signed: p.handling().Signed, authenticated: p.credentials() != nil}
	var attached []string
	for _, u := range p.substitutions {
		if u.Attach && u.inQuery {
			attached = append(attached, u.Query)
		}
	}
	if err := k.checkQuery(r.Query, attached); err != nil {
		return err
	}
	if k.signed || len(r.Body) == 0 && !r.Partial && sent == nil { // a signed body may be any file
		return nil
	}
	k.scanners = scannersFor(r)
	p.rest = k
	if sent == nil {
		return k.checkBody(r.Body, !r.Partial)
	}
	if err := k.checkBody(r.Body, true); err != nil {
		return err
	}
	k.scanners = scannersFor(r) // a server that ignores Content-Encoding reads the body as it is sent
	return k.checkBody(sent.Start, sent.Whole)
}

// An EncodedBody is a request's body as it is sent, with its Content-Encoding.
type EncodedBody struct {
	Start []byte
	Whole bool
}

// CheckBody takes the next piece of what follows the start of the body that Plan was given, as it is sent.
// An error is the reason to abort the request before that piece is sent.
func (p *Plan) CheckBody(piece []byte, last bool) error {
	if p.rest == nil {
		return nil
	}
	return p.rest.checkBody(piece, last)
}

// shownName returns a parameter's name without the padding and the control characters that a guest may have put in it.
func shownName(name string) string {
	const longest = 40
	shown := strings.Map(func(c rune) rune {
		if c <= ' ' || c > '~' {
			return -1
		}
		return c
	}, strings.ToLower(name))
	return shown[:min(len(shown), longest)]
}

// HasCodeHostToken reports whether an endpoint has a token of a service such as GitHub or GitLab.
func (s *Set) HasCodeHostToken(to protocols.Endpoint) bool {
	return slices.ContainsFunc(s.issuedFor(to), (*Issued).isForCodeHost)
}

// isForCodeHost reports whether the credential's kind says so, or it has the prefix of a GitHub or GitLab token.
func (c *Issued) isForCodeHost() bool {
	return c.Kind.ForCodeHost || sameIssuer(c.Placeholder, "ghp_") || sameIssuer(c.Placeholder, "glpat-")
}
