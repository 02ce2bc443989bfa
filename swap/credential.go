package swap

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
)

// A Credential is a secret, and the hosts that it is for.
type Credential struct {
	Name string
	// Kind is Token if it is nil.
	Kind   *Kind
	Hosts  []Host
	Source Source
	// Header is the slot that the token goes in. Empty means Authorization, unless the token has a slot in the URL.
	Header string
	// Query is the name of a parameter, and Paths are the starts of paths, in which the token goes.
	Query string
	Paths []PathSlot
	// Attach adds the token to every request, and gives the guest nothing. With a User, it goes as Basic.
	// Some kinds use User for their own login.
	Attach bool
	User   string
	// Env is the guest's variable for the placeholder.
	Env string
	// Shape is the placeholder's shape. When zero, it follows the real token's.
	Shape Shape
	// Prefix, if set, is the path below which it may be used: other clusters may share its host.
	Prefix string
	// Covers, if set, says for which requests to its hosts it may be used, and CoversText says so in words.
	Covers     func(*protocols.Request) bool
	CoversText string
	// Identity has the Impersonate headers that go wherever it does.
	Identity http.Header
	// Database is where a database's credential logs in, once that is known. Its source may then give the password alone.
	Database *Database
	// GuestCanChange, if set, reports whether a file that the source's value names is one that the guest can write to.
	GuestCanChange func(path string) bool
	// TTL is how long a value is used before it is read again. Zero means until it expires or is refused.
	TTL time.Duration
	// Ask needs the user's approval before use. Optional lets the source be absent. Lazy reads it at first use.
	Ask, Optional, Lazy bool
}

// slot returns the header that the token goes in, or "".
func (c *Credential) slot() string {
	if c.InURL() {
		return ""
	}
	return cmp.Or(c.Header, "Authorization")
}

// IsFor reports whether the credential was issued for an endpoint.
func (c *Credential) IsFor(to protocols.Endpoint) bool {
	return slices.ContainsFunc(c.Hosts, func(h Host) bool { return h.Matches(to) })
}

// A Host is one entry of a credential's hosts: an exact host or "*." and a domain, with an optional port.
type Host struct {
	At       protocols.Endpoint // port 0 is every port
	Wildcard bool
}

// ParseHost reads a Host.
func ParseHost(s string) (Host, error) {
	s, wildcard := strings.CutPrefix(strings.TrimPrefix(s, "="), "*.")
	at, err := protocols.ParseEndpoint(s, 0)
	return Host{at, wildcard}, err
}

// HostOf returns the Host that is one endpoint, or with port 0 every port of its host.
func HostOf(at protocols.Endpoint) Host { return Host{At: at} }

// Matches reports whether an endpoint is the host, or is below a wildcard's domain.
func (h Host) Matches(to protocols.Endpoint) bool {
	switch {
	case h.At.Port != 0 && h.At.Port != to.Port:
		return false
	case h.Wildcard:
		return strings.HasSuffix(to.Host, "."+h.At.Host)
	}
	return h.At.Canonical().Host == to.Canonical().Host
}

// endpoint returns one that the host matches.
func (h Host) endpoint() protocols.Endpoint {
	to := protocols.Endpoint{Host: h.At.Host, Port: cmp.Or(h.At.Port, 443)}
	if h.Wildcard {
		to.Host = "any." + to.Host
	}
	return to
}

func (h Host) String() string {
	s := strings.TrimSuffix(h.At.String(), ":0")
	if h.Wildcard {
		return "*." + s
	}
	return s
}

// NamesExactly reports whether the credential is for an endpoint by its name, and not only by a wildcard.
func (c *Credential) NamesExactly(to protocols.Endpoint) bool {
	return slices.ContainsFunc(c.Hosts, func(h Host) bool { return !h.Wildcard && h.Matches(to) })
}
