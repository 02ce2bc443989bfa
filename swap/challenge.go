package swap

import (
	"errors"
	"net/http"

	"verbot/protocols"
)

// ErrBrowserChallenge is the response of a token endpoint whose bot protection wants a browser. Its text is safe to show to the guest.
var ErrBrowserChallenge = errors.New("the login host answered with a browser challenge (a web page from its bot protection), " +
	"which only a browser can pass; the login is unchanged. Try again later or from another network, sign in again on the host, " +
	"or use an API key")

// IsBrowserChallenge reports whether a token endpoint's response is a page for a browser, and no reply of its own.
// Cloudflare and AWS WAF each mark their challenges with a header; other services just send a page.
func IsBrowserChallenge(resp *http.Response) bool {
	if resp.Header.Get("Cf-Mitigated") == "challenge" || resp.Header.Get("X-Amzn-Waf-Action") != "" {
		return true
	}
	return resp.StatusCode == http.StatusForbidden && protocols.MediaType(resp.Header) == "text/html"
}
