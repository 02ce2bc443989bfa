// Package testca issues the certificates of the servers and clients that tests start.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// New returns a self-signed certificate for the test hosts, and for a host of a preset that tests route to them.
func New() tls.Certificate {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test origin"},
		DNSNames: []string{
			"*.example.test", "*.corp.example.test", "*.s3.example.test", "github.com", "api.github.com", "localhost",
		}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

// For returns a self-signed certificate for other hosts that a test routes to its own server.
func For(hosts ...string) tls.Certificate {
	return issue(&x509.Certificate{Subject: pkix.Name{CommonName: hosts[0]}, DNSNames: hosts})
}

func issue(template *x509.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		panic(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// Client returns a self-signed client certificate, for a Kubernetes user in a group.
func Client(user, group string) tls.Certificate {
	return issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: []string{group}}})
}

// PEM returns a certificate and its key as files hold them.
func PEM(c tls.Certificate) (certificate, key []byte) {
	der, err := x509.MarshalECPrivateKey(c.PrivateKey.(*ecdsa.PrivateKey))
	if err != nil {
		panic(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}
