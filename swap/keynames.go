package swap

import (
	"encoding/base64"
	"slices"
	"strings"
)

// Where services take a credential, besides any slot that a policy names. The lists are model-labelled.
var (
	// keyHeaders are the usual ones, as net/http spells them.
	keyHeaders = []string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "Private-Token", "Job-Token", "Deploy-Token",
		"X-Auth-Token", "X-Auth-Key", "X-Access-Token", "X-Api-Token", "X-Jfrog-Art-Api", "X-Vault-Token", "X-Nuget-Apikey",
		"X-Amz-Security-Token",
	}
	// keyHeaderEndings end the folded names of those, and of their likes at other services.
	keyHeaderEndings = strings.Fields(`authorization authorizationtoken apikey apitoken authkey authtoken accesstoken bearertoken
		privatetoken jobtoken deploytoken subscriptionkey xjfrogartapi xvaulttoken xconsultoken xnomadtoken xfigmatoken circletoken
		fastlykey xfunctionskey xhoneycombteam xpostmarkservertoken xamzsecuritytoken`)
	// keyParams are the folded names of parameters that hold nothing but a credential.
	keyParams = strings.Fields(`accesstoken privatetoken jobtoken oauthtoken oauth2accesstoken authtoken bearertoken apikey apitoken
		clientsecret subscriptionkey xapikey xgoogapikey`)
	// ambiguousParams also name objects, cache entries, sort orders, page cursors and the signatures of download links.
	ambiguousParams = []string{"key", "token", "auth", "authorization"}
	// gitLabTokenParams are those that GitLab may take from JSON in preference to a header. Its OAuth tokens have no prefix.
	gitLabTokenParams = []string{"accesstoken", "bearertoken", "privatetoken", "jobtoken"}
	// issuerFamilies are the prefixes of each service that has several kinds of token. That of a JWT stands for any issuer.
	issuerFamilies = [][]string{
		{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"}, {"glpat-", "gldt-", "glrt-"}, {"sk-ant-"}, {"sk-proj-", "sk-svcacct-"},
		{"sk_live_", "sk_test_", "rk_live_"}, {"xoxb-", "xoxp-", "xapp-"}, {"AIza", "ya29."}, {jwtPrefix},
	}
	// keySubprotocols start or are part of a WebSocket subprotocol that carries a credential.
	keySubprotocols = []string{".bearer.authorization.k8s.io.", "openai-insecure-api-key."}
	// wordPrefixes are the issuers' prefixes with which an ordinary name may start too.
	wordPrefixes = []string{"npm_", "pypi-", "ASIA", "AKIA"}
)

// foldName reduces a name to its letters and digits, in lower case. Servers take many spellings for one: Google's
// "$key" for "key", PHP's "api.key" and Rack's "[api_key]" for "api_key", CGI's "X_Api_Key" for "X-Api-Key".
func foldName(name string) string {
	var folded strings.Builder
	folded.Grow(len(name))
	for _, c := range strings.ToLower(name) {
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			folded.WriteRune(c)
		case c == 'ſ' || c == 'ı': // which a comparison in upper case takes for ASCII
			folded.WriteString(strings.ToLower(strings.ToUpper(string(c))))
		case (c == '[' || c == 0) && folded.Len() > 0: // an index, or where C ends a string
			return folded.String()
		case c > '~': // no server skips it, and binary data would else spell a short name now and then
			folded.WriteByte('?')
		}
	}
	return folded.String()
}

// isKeyHeader reports whether a header carries a credential at a host that has these.
func isKeyHeader(name string, own []*Issued) bool {
	folded := foldName(name)
	if folded == "proxyauthorization" { // it goes no further than verbot
		return false
	}
	return slices.ContainsFunc(keyHeaderEndings, func(ending string) bool { return strings.HasSuffix(folded, ending) }) ||
		slices.ContainsFunc(own, func(c *Issued) bool { return c.Header != "" && foldName(c.Header) == folded })
}

// isKeyParam reports whether a parameter holds a credential, at whichever host.
func isKeyParam(name, value string) bool {
	folded := foldName(name)
	switch {
	case slices.Contains(keyParams, folded), folded == "key" && strings.HasPrefix(name, "$"):
		return true
	case slices.Contains(ambiguousParams, folded):
		_, token := CutScheme(strings.TrimSpace(value))
		return startsLikeKey(token)
	}
	return false
}

// startsLikeKey is hasIssuer for a place where a key is expected, and so asks less of what follows the prefix.
func startsLikeKey(value string) bool {
	i := slices.IndexFunc(issuerPrefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) })
	if i < 0 || slices.Contains(wordPrefixes, issuerPrefixes[i]) {
		return hasIssuer(value)
	}
	return len(value) >= len(issuerPrefixes[i])+8
}

// sameIssuer reports whether two tokens start like those of one service.
func sameIssuer(a, b string) bool {
	familyOf := func(token string) int {
		return slices.IndexFunc(issuerFamilies, func(prefixes []string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(token, prefix) })
		})
	}
	if family := familyOf(a); family >= 0 {
		return family == familyOf(b)
	}
	prefix := publicPrefix(a)
	return prefix != "" && prefix != PlaceholderPrefix && strings.HasPrefix(b, prefix)
}

// resembles reports whether a value has the form of the credential's token, as another account's at the same service
// would. It goes by the placeholder, which has the token's public prefix, or else its length.
func (c *Issued) resembles(value string) bool {
	if !c.Kind.MayBeInParameters || len(value) < 16 || strings.Trim(value, Alphanumeric+"_-+/=:.") != "" {
		return false
	}
	if prefix := c.Shape.prefix; prefix != "" {
		return strings.HasPrefix(value, prefix) && len(value) == len(c.Placeholder)
	}
	prefix := publicPrefix(c.Placeholder)
	if prefix != "" && prefix != PlaceholderPrefix {
		return strings.HasPrefix(value, prefix) && isRandom(value[len(prefix):])
	}
	shape := shapeOf(value)
	isPath := strings.Contains(value, "/") && strings.Contains(value, ".")
	return len(shape.prefix)+shape.length == len(c.Placeholder) && isRandom(value) && !isPath
}

// isRandom tells drawn characters from words, dates and version numbers.
func isRandom(s string) bool {
	isHex := strings.Trim(s, lowerHex+"ABCDEF-") == "" && strings.Trim(s, digits+"-") != ""
	return len(s) >= 16 && (isHex || classChanges(s)*5 >= len(s))
}

// isMixedCaseKey reports whether a value is long and drawn from both cases, as no hash, UUID or name is.
func isMixedCaseKey(s string) bool {
	var upper, lower int
	for _, c := range []byte(s) {
		switch classOf(c) {
		case 'A':
			upper++
		case 'a':
			lower++
		}
	}
	return len(s) >= 30 && strings.Trim(s, Alphanumeric+"_-") == "" && min(upper, lower)*5 >= len(s) && classChanges(s)*5 >= len(s)*2
}

// classChanges counts where a digit, a small letter or a capital directly follows another of the three.
func classChanges(s string) (changes int) {
	for i := 1; i < len(s); i++ {
		before, class := classOf(s[i-1]), classOf(s[i])
		if before != 0 && class != 0 && before != class {
			changes++
		}
	}
	return changes
}

// classOf returns the first character of the class that c is in, or 0 for punctuation.
func classOf(c byte) byte {
	switch {
	case '0' <= c && c <= '9':
		return '0'
	case 'a' <= c && c <= 'z':
		return 'a'
	case 'A' <= c && c <= 'Z':
		return 'A'
	}
	return 0
}

// CutScheme splits "Bearer TOKEN" after the space. A value with no scheme is all token.
func CutScheme(value string) (scheme, token string) {
	word, rest, found := strings.Cut(value, " ")
	if !found || len(word) > 16 {
		return "", value
	}
	return word + " ", strings.TrimLeft(rest, " ")
}

// CutBasic decodes the token of the Basic scheme.
func CutBasic(scheme, token string) (user, password string, ok bool) {
	if !strings.EqualFold(scheme, "Basic ") {
		return "", "", false
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
	if err != nil {
		return "", "", false
	}
	return strings.Cut(string(pair), ":")
}
