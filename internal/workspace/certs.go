package workspace

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"software.sslmate.com/src/go-pkcs12"

	"verbot/internal/host/hostpath"
	"verbot/internal/policy"
	"verbot/internal/workspace/nss"
	"verbot/proxy"
)

// systemBundles are where distributions keep their root certificates, and where clients look by default.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// bundleVariables point clients that ship their own roots at ours.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE",
	"CONDA_SSL_VERIFY", "HEX_CACERTS_PATH", "ELIXIR_MAKE_CACERT", "PERL_LWP_SSL_CA_FILE", "CONAN_CACERT_PATH", "WEBSOCKET_CLIENT_CA_BUNDLE",
	"NPM_CONFIG_CAFILE", // a cafile in an .npmrc would otherwise take the place of all that Node trusts
}

// A trustStore is the certificates that a guest trusts, in DER. The first is the workspace's CA; the others
// are for flows that a tcp rule passes untouched.
type trustStore [][]byte

func newTrustStore(ca *proxy.CA, p *policy.Policy) trustStore {
	store := trustStore{ca.Certificate()}
	for _, upstream := range p.UpstreamCAs {
		store = append(store, upstream.Raw)
	}
	for _, path := range systemBundles {
		if data, err := os.ReadFile(path); err == nil {
			for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
				if block.Type == "CERTIFICATE" {
					store = append(store, block.Bytes)
				}
			}
			break
		}
	}
	return store
}

func (s trustStore) pem() []byte {
	var out bytes.Buffer
	for _, der := range s {
		_ = pem.Encode(&out, &pem.Block{Type: "CERTIFICATE", Bytes: der}) // a buffer takes all
	}
	return out.Bytes()
}

// trustFiles are a trustStore in each file format that a guest needs.
type trustFiles struct {
	store                   trustStore
	ca, bundle, nssDatabase []byte
	// cacerts is to replace the files at javaStores.
	cacerts    []byte
	javaStores []string
	err        error
}

func (s trustStore) files(userHome string) trustFiles {
	f := trustFiles{store: s, ca: s[:1].pem(), bundle: s.pem(), javaStores: javaStores(userHome)}
	f.nssDatabase, f.err = nss.Database(s[0])
	if f.err == nil && len(f.javaStores) > 0 {
		f.cacerts, f.err = s.forJava()
	}
	return f
}

// forJava returns the store as PKCS #12, which Java reads in place of its cacerts file with any password.
func (s trustStore) forJava() ([]byte, error) {
	entries := make([]pkcs12.TrustStoreEntry, len(s))
	for i, der := range s {
		entries[i] = pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: der}, FriendlyName: "ca-" + strconv.Itoa(i)}
	}
	return pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
}

// trustEnv returns the variables that name the files. Node adds its file to its own roots, so it gets the CA alone.
func trustEnv(caPath, bundlePath string) []string {
	env := []string{"NODE_EXTRA_CA_CERTS=" + caPath}
	for _, name := range bundleVariables {
		env = append(env, name+"="+bundlePath)
	}
	return env
}

// javaStores returns the cacerts file of each Java that can be found. Replacing those needs no
// JAVA_TOOL_OPTIONS, which makes every java print a line about it.
func javaStores(userHome string) []string {
	homes := []string{os.Getenv("JAVA_HOME")}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if _, err := os.Stat(dir + "/java"); err == nil && filepath.IsAbs(dir) {
			homes = append(homes, filepath.Join(hostpath.Real(dir+"/java"), "../.."))
		}
	}
	for _, pattern := range []string{
		"/usr/lib/jvm/*", userHome + "/.asdf/installs/java/*", userHome + "/.local/share/mise/installs/java/*",
	} {
		more, _ := filepath.Glob(pattern) // a home with a bracket in its name has none of these
		homes = append(homes, more...)
	}
	var stores []string
	for _, dir := range homes {
		stores = append(stores, dir+"/lib/security/cacerts", dir+"/jre/lib/security/cacerts")
	}
	return existingPaths(stores)
}

// existingPaths resolves the paths that exist, and returns each once.
func existingPaths(paths []string) []string {
	var found []string
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			found = append(found, hostpath.Real(path))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
