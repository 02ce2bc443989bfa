package pgauth

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"verbot/internal/testutil/testca"
	"verbot/protocols"
	"verbot/swap"
)

func TestAPrivateCAIsExplained(t *testing.T) {
	for _, c := range []struct {
		err  PrivateCAError
		want []string
	}{
		{PrivateCAError{To: protocols.Endpoint{Host: "db.example.com"}, Issuer: "Amazon RDS eu-west-1 Root CA RSA2048 G1"},
			[]string{"uses a private CA", "global-bundle.pem", "set upstream-ca FILE"}},
		{PrivateCAError{To: protocols.Endpoint{Host: "example.pooler.supabase.com"}}, []string{"Supabase has it", "set upstream-ca FILE"}},
		{PrivateCAError{Issuer: "Google Cloud SQL Server CA", OtherName: true},
			[]string{"server-ca.pem", "sslmode=verify-ca&sslrootcert=FILE"}},
		{PrivateCAError{OwnRoots: true}, []string{"whoever runs the database", "in place of the file that it names now: sslrootcert=FILE"}},
		{PrivateCAError{Issuer: "a\"\x1b[2J\nallow any *\u202e"}, []string{`"a\"\x1b[2J\nallow any *\u202e"`}},
	} {
		for _, want := range c.want {
			if got := c.err.Error(); !strings.Contains(got, want) {
				t.Errorf("%q lacks %q", got, want)
			}
		}
	}
}

func TestAWrongNameDoesNotHideAPrivateCA(t *testing.T) {
	leaf := testca.New().Leaf
	failure := &tls.CertificateVerificationError{
		UnverifiedCertificates: []*x509.Certificate{leaf}, Err: x509.HostnameError{Certificate: leaf},
	}
	attempt := swap.Attempt{Credential: &swap.Issued{}, Roots: x509.NewCertPool()}
	config := &tls.Config{ServerName: "other.invalid", RootCAs: attempt.Roots}
	got := findPrivateCA(attempt, failure, config)
	if got == nil || !got.OtherName || got.OwnRoots {
		t.Errorf("got %+v, want a private CA and another name", got)
	}
	attempt.Roots.AddCert(leaf)
	if got := findPrivateCA(attempt, failure, config); got != nil {
		t.Errorf("a trusted CA is called private: %v", got)
	}
}
