package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync"
	"time"
)

const (
	leafLifetime = 7 * 24 * time.Hour
	backdate     = 24 * time.Hour // for a guest whose clock lags
	maxLeaves    = 4096
)

// A CA issues the certificates that the guest sees. It never writes its key anywhere.
type CA struct {
	cert         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
	now          func() time.Time

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// NewCA makes a certificate authority for a workspace.
func NewCA(workspace string) (*CA, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return NewCAWithKey(workspace, key)
}

// NewCAWithKey is NewCA for a key that the caller keeps. Whoever trusts one authority of that workspace and key trusts them all.
func NewCAWithKey(workspace string, key *ecdsa.PrivateKey) (_ *CA, err error) {
	ca := &CA{key: key, now: time.Now, leaves: map[string]*tls.Certificate{}}
	ca.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	name := "verbot CA for " + workspace
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"verbot"}, CommonName: name[:min(len(name), 64)]},
		NotBefore: ca.now().Add(-2 * backdate), NotAfter: ca.now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	ca.cert, err = ca.sign(template, template, ca.key)
	return ca, err
}

// Certificate returns the CA's certificate in DER.
func (ca *CA) Certificate() []byte { return ca.cert.Raw }

func (ca *CA) sign(template, parent *x509.Certificate, subject *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &subject.PublicKey, ca.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (ca *CA) leaf(host string) (*tls.Certificate, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	// A parsed certificate's times have no monotonic reading, so these compare wall clocks, as clients do.
	now := ca.now()
	c := ca.leaves[host]
	if c != nil && now.Add(backdate).Before(c.Leaf.NotAfter) && now.After(c.Leaf.NotBefore) {
		return c, nil
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"verbot"}, CommonName: host[:min(len(host), 64)]},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(leafLifetime),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		SubjectKeyId:          []byte(rand.Text()[:20]), // strict verifiers want one on the leaf too
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	leaf, err := ca.sign(template, ca.cert, ca.leafKey)
	if err != nil {
		return nil, err
	}
	if len(ca.leaves) >= maxLeaves {
		clear(ca.leaves)
	}
	ca.leaves[host] = &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: ca.leafKey, Leaf: leaf}
	return ca.leaves[host], nil
}
