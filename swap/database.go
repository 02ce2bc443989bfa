package swap

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Database is what a database's URL says, without the password.
type Database struct {
	At         protocols.Endpoint
	User, Name string
	// Scheme is the URL's own, since some clients take only one spelling.
	Scheme string
	// Options are the URL's parameters that are meant for the client or the session.
	Options url.Values
	// URL is the text that it was read from, which may hold the password.
	URL Secret
}

// CanScrub reports whether a password can be scrubbed without garbling honest responses, as "postgres" would.
func (d *Database) CanScrub(password string) bool {
	isWord := strings.Trim(strings.ToLower(password), letters) == ""
	return (len(password) >= unguessable || len(password) >= 8 && !isWord) && !strings.Contains(d.User+" "+d.Name+" "+d.At.Host, password)
}

// A GuestDatabase is a database as the guest is told of it.
type GuestDatabase struct {
	Database
	Kind                         *Kind
	Credential, Env, Placeholder string
}

// Databases returns those of the credentials that have been read.
func (s *Set) Databases() (all []GuestDatabase) {
	for _, c := range s.all {
		if c.Database != nil && !c.Absent {
			all = append(all, GuestDatabase{*c.Database, c.Kind, c.Name, c.Env, c.Placeholder})
		}
	}
	return all
}

// A Connector logs in to the servers of a stream protocol. It is the only part of that protocol to see a real secret.
type Connector interface {
	// Kind returns the kind of credential that it logs in with.
	Kind() *Kind
	// Connect returns protocols.ErrPasswordRequired if the server wants a password, and the attempt has none.
	Connect(context.Context, Attempt) (*protocols.Server, error)
}

// An Attempt is a login that the policy and the user have allowed.
type Attempt struct {
	protocols.Login
	// Credential is the one whose placeholder the guest has proven to know. It is nil at a host that no credential
	// names, where the guest logs in with what it has: its Proof, which may be nil too.
	Credential *Issued
	Proof      protocols.Proof

	To   protocols.Endpoint
	Dial func(context.Context) (net.Conn, error)
	// Roots verify the server. GuestUsesTLS says that the guest has asked for TLS.
	Roots        *x509.CertPool
	GuestUsesTLS bool
	// AdjustTLS, if it is set, is given each configuration before it is used.
	AdjustTLS func(*tls.Config)
}

// A LoginError says why the guest's login is refused. Its text is safe to show to the guest.
type LoginError string

func (e LoginError) Error() string { return string(e) }

// FindLogin returns the credential whose placeholder the guest has proven to know, or nil if no credential names the endpoint.
// If one does, and there is no proof yet, the error is protocols.ErrPasswordRequired.
func (s *Set) FindLogin(to protocols.Endpoint, kind *Kind, proof protocols.Proof) (*Issued, error) {
	own := s.issuedFor(to)
	switch {
	case own == nil:
		return nil, nil
	case proof == nil:
		return nil, protocols.ErrPasswordRequired
	}
	i := slices.IndexFunc(own, func(c *Issued) bool { return c.Kind == kind && !c.Absent && proof.Matches(c.Placeholder) })
	if i < 0 {
		return nil, LoginError(fmt.Sprintf("%s takes only the placeholder of credential %s as the password", to, own[0].Name))
	}
	return own[i], nil
}
