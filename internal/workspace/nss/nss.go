// Package nss makes NSS trust a certificate authority. Chromium on Linux takes its extra roots from NSS's database in
// the home, and ignores the system's bundle.
//
// That database is left as it is. The authority goes into a second, read-only one, which the first lists as a module.
package nss

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// Attributes of PKCS #11, and NSS's own from its pkcs11n.h.
const (
	attrClass           = 0x0
	attrToken           = 0x1
	attrPrivate         = 0x2
	attrLabel           = 0x3
	attrValue           = 0x11
	attrCertificateType = 0x80
	attrIssuer          = 0x81
	attrSerialNumber    = 0x82
	attrSubject         = 0x101
	attrID              = 0x102
	attrTrustServerAuth = 0xce536358
	attrTrustClientAuth = 0xce536359
	attrTrustCode       = 0xce53635a
	attrTrustEmail      = 0xce53635b
	attrTrustStepUp     = 0xce536360
	attrCertSHA1        = 0xce5363b4
	attrCertMD5         = 0xce5363b5
)

// Their values.
const (
	classCertificate = 0x1
	classTrust       = 0xce534353
	certificateX509  = 0x0
	trustedDelegator = 0xce534352
	mustVerifyTrust  = 0xce534353
)

// Database returns a cert9.db in which one authority, given in DER, is trusted for servers.
func Database(der []byte) ([]byte, error) {
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	serial, err := asn1.Marshal(ca.SerialNumber)
	if err != nil {
		return nil, err
	}
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	yes := []byte{1}
	no := []byte{0}
	label := []byte("verbot")
	sha1Sum, md5Sum := sha1.Sum(der), md5.Sum(der) // by which NSS ties the trust to the certificate
	certificate := map[uint32][]byte{
		attrClass: number(classCertificate), attrToken: yes, attrPrivate: no, attrLabel: label,
		attrIssuer: ca.RawIssuer, attrSerialNumber: serial,
		attrCertificateType: number(certificateX509), attrValue: der, attrSubject: ca.RawSubject, attrID: sha1Sum[:],
	}
	trust := map[uint32][]byte{
		attrClass: number(classTrust), attrToken: yes, attrPrivate: no, attrLabel: label,
		attrIssuer: ca.RawIssuer, attrSerialNumber: serial,
		attrCertSHA1: sha1Sum[:], attrCertMD5: md5Sum[:], attrTrustStepUp: no,
		attrTrustServerAuth: number(trustedDelegator), attrTrustClientAuth: number(mustVerifyTrust),
		attrTrustCode: number(mustVerifyTrust), attrTrustEmail: number(mustVerifyTrust),
	}
	return objectTable(certificate, trust).sqliteFile()
}

// objectTable lays out objects as NSS's sdb.c does: a row for each, and a column for each attribute.
func objectTable(objects ...map[uint32][]byte) table {
	used := map[uint32][]byte{}
	for _, object := range objects {
		maps.Copy(used, object)
	}
	t := table{name: "nssPublic", rows: make([][][]byte, len(objects))}
	for _, attribute := range slices.Sorted(maps.Keys(used)) {
		t.columns = append(t.columns, fmt.Sprintf("a%x", attribute))
		for i, object := range objects {
			t.rows[i] = append(t.rows[i], object[attribute])
		}
	}
	return t
}

// A Home is a guest's. Its names are relative.
type Home interface {
	ReadHome(name string) ([]byte, error)
	WriteHome(name string, content []byte) error
}

// ModuleLists are where a home's databases list their modules. Chromium takes the first whose folder exists. With neither,
// old versions would make the first, and new ones the second.
var ModuleLists = []string{".pki/nssdb/pkcs11.txt", ".local/share/pki/nssdb/pkcs11.txt"}

// Register has each database in a home also load the one in dir. A home with none gets the one that every version reads.
func Register(home Home, dir string) error {
	older, newer := ModuleLists[0], ModuleLists[1]
	list, err := home.ReadHome(newer)
	hasNewer := err == nil // a link on the way, such as ~/.local, is no reason to go without
	if hasNewer {
		if err := addModule(home, newer, list, dir); err != nil {
			return err
		}
	}
	list, err = home.ReadHome(older)
	switch {
	case errors.Is(err, fs.ErrNotExist) && hasNewer:
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return addModule(home, older, list, dir)
}

// The entries of a list. The first is for the database in the list's own folder, which NSS adds only where there is no list.
const (
	internalModule = "library=\nname=NSS Internal PKCS #11 Module\nNSS=Flags=internal,critical"
	extraModule    = "library=libsoftokn3.so\nname=verbot\nparameters=configdir='sql:%s' tokenDescription='verbot' flags=readOnly,noKeyDB"
)

func addModule(home Home, name string, content []byte, dir string) error {
	list := strings.TrimSpace(string(content))
	module := fmt.Sprintf(extraModule, dir)
	if strings.Contains(list, module) {
		return nil
	}
	return home.WriteHome(name, []byte(cmp.Or(list, internalModule)+"\n\n"+module+"\n\n"))
}
