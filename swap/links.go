package swap

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// linkPrefix starts the placeholder of a download link's token. The rest is that token, encrypted together with
// the link's host and path. So a listing of any length costs no memory, and the token can go nowhere else.
const linkPrefix = PlaceholderPrefix + "link_"

// linkCipher has a key that ends with the process, which such links do not outlast by long.
var linkCipher = sync.OnceValue(func() cipher.AEAD {
	key := make([]byte, 32)
	rand.Read(key)
	block, _ := aes.NewCipher(key)                 // the key has a size of AES's
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the block is AES's
	return aead
})

func linkTarget(to protocols.Endpoint, path, param string) []byte {
	return []byte(to.Canonical().String() + " " + param + " " + path)
}

// SealLink is a protocols.SealLink. A link that it cannot read keeps its token from the guest too, and no longer works.
func SealLink(link, param string) string {
	address, query, _ := strings.Cut(link, "?")
	params := strings.Split(query, "&")
	i := slices.IndexFunc(params, func(field string) bool { return strings.HasPrefix(field, param+"=") })
	if i < 0 {
		return link
	}
	var target []byte
	if u, err := url.Parse(address); err == nil {
		to, _ := protocols.ParseEndpoint(u.Host, map[string]uint16{"http": 80, "https": 443}[u.Scheme]) // no request is to the zero one
		target = linkTarget(to, u.Path, param)
	}
	token := strings.TrimPrefix(params[i], param+"=")
	params[i] = param + "=" + linkPrefix + base64.RawURLEncoding.EncodeToString(linkCipher().Seal(nil, nil, []byte(token), target))
	return address + "?" + strings.Join(params, "&")
}

// A followedLink is a request for a link that SealLink has made.
type followedLink struct {
	param, placeholder string
	token              Secret   // as it stood in the link
	url                *url.URL // without its query
}

// findLink returns nil unless a request is a download from the very place that a placeholder in its query was made for.
func findLink(r *protocols.Request) *followedLink {
	if !strings.Contains(r.Query, linkPrefix) || !r.IsGetOrHead() {
		return nil
	}
	path, _ := url.PathUnescape(r.Path)
	for field := range strings.SplitSeq(r.Query, "&") {
		param, value, _ := strings.Cut(field, "=")
		sealed, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(value, linkPrefix))
		if err != nil {
			continue
		}
		if token, err := linkCipher().Open(nil, nil, sealed, linkTarget(r.To, path, param)); err == nil {
			return &followedLink{param, value, NewSecret(string(token)), &url.URL{Host: r.To.String(), Path: path}}
		}
	}
	return nil
}

// secrets returns the token, for the scrubber.
func (l *followedLink) secrets() []KnownSecret {
	if len(l.token.Reveal()) < WeakSecretLength {
		return nil
	}
	return []KnownSecret{{Secret: NewSecret(queryUnescape(l.token.Reveal())), Placeholder: l.placeholder, WholeOnly: true, Role: "link"}}
}

func (l *followedLink) apply(out *http.Request, v *Vault) {
	v.AddSecrets(l.secrets()...)
	l.url.Scheme = out.URL.Scheme
	params := strings.Split(out.URL.RawQuery, "&")
	if i := slices.Index(params, l.param+"="+l.placeholder); i >= 0 {
		params[i] = l.param + "=" + l.token.Reveal()
	}
	out.URL.RawQuery = strings.Join(params, "&")
}

// sealRedirect keeps a link working that leads on to another, as that of a file in Git LFS does.
func (l *followedLink) sealRedirect(resp *http.Response) {
	location, err := url.Parse(resp.Header.Get("Location"))
	if err != nil || !location.Query().Has(l.param) {
		return
	}
	resp.Header.Set("Location", SealLink(l.url.ResolveReference(location).String(), l.param))
}
