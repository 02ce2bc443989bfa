package pgauth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap"
)

// A PrivateCAError says that a database's certificate is signed by an authority that verbot does not trust.
// Its text is safe for the guest and for a terminal, and says what to add.
type PrivateCAError struct {
	To protocols.Endpoint
	// Issuer is the name that the certificate gives, which nothing has verified.
	Issuer string
	// OwnRoots says that the URL has an sslrootcert, which takes the place of all other CAs.
	OwnRoots bool
	// OtherName says that the certificate is not for the host's name either, as Cloud SQL's are not.
	OtherName bool
}

// caSources says where providers with a private CA publish it. One is known by its hosts or by a part of the issuer's name.
var caSources = []struct{ domain, issuer, source string }{
	{".rds.amazonaws.com", "Amazon RDS", "Amazon RDS publishes it at https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem"},
	{".supabase.com", "Supabase", "Supabase has it in the project's database settings, under SSL Configuration"},
	{".supabase.co", "Supabase", "Supabase has it in the project's database settings, under SSL Configuration"},
	{".sql.goog", "Cloud SQL", "Cloud SQL has it on the instance's Connections page, as server-ca.pem"},
	{".db.ondigitalocean.com", "", "DigitalOcean has it on the cluster's Overview page, under Connection Details"},
	{".aivencloud.com", "", "Aiven has it on the service's Overview page, as the CA certificate"},
}

// SafeForGuest marks it as a protocols.GuestError.
func (*PrivateCAError) SafeForGuest() {}

func (e *PrivateCAError) Error() string {
	const maxIssuer = 100
	source := "whoever runs the database has it"
	for _, known := range caSources {
		if strings.HasSuffix(e.To.Host, known.domain) || known.issuer != "" && strings.Contains(e.Issuer, known.issuer) {
			source = known.source
			break
		}
	}
	remedy := "add this line to the policy: set upstream-ca FILE"
	switch {
	case e.OtherName:
		remedy = "since the certificate does not name the host, put this in the credential's URL: sslmode=verify-ca&sslrootcert=FILE"
	case e.OwnRoots:
		remedy = "put this in the credential's URL, in place of the file that it names now: sslrootcert=FILE"
	}
	return fmt.Sprintf("%s uses a private CA, so its certificate could not be verified: it names the issuer %+q. "+
		"Save the CA's certificate as FILE on the host (%s), and %s", e.To, text.Truncate(e.Issuer, maxIssuer), source, remedy)
}

// findPrivateCA returns the error for a handshake that has failed for lack of the server's CA, or nil. config is the handshake's.
func findPrivateCA(a swap.Attempt, err error, config *tls.Config) *PrivateCAError {
	e := &PrivateCAError{To: a.To, OwnRoots: config.RootCAs != a.Roots}
	failure, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	if unverified { // the name is checked first, and would hide the authority
		chain := failure.UnverifiedCertificates
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range chain[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err = chain[0].Verify(options)
		e.OtherName = chain[0].VerifyHostname(config.ServerName) != nil && a.Credential != nil
	}
	unknown, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	if !isUnknown || unknown.Cert == nil {
		return nil
	}
	e.Issuer = cmp.Or(unknown.Cert.Issuer.CommonName, unknown.Cert.Issuer.String())
	return e
}
