package swap

import (
	"encoding/base64"
	"iter"
	"net/url"
	"slices"
	"strings"

	"verbot/internal/protocols"
)

// Where services take a credential, besides any header that a policy names.
var (
	keyHeaders = []string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "Private-Token", "Job-Token", "Deploy-Token",
		"X-Auth-Token", "X-Auth-Key", "X-Access-Token", "X-Api-Token", "X-Jfrog-Art-Api", "X-Vault-Token", "X-Nuget-Apikey",
		"X-Amz-Security-Token",
	}
	keyParams = []string{
		"access_token", "private_token", "job_token", "oauth_token", "auth_token", "bearer_token", "api_key", "apikey",
		"api_token", "client_secret",
	}
)

// cutScheme splits "Bearer TOKEN" after the space. A value with no scheme is all token.
func cutScheme(value string) (scheme, token string) {
	word, rest, found := strings.Cut(value, " ")
	if !found || len(word) > 16 {
		return "", value
	}
	return word + " ", strings.TrimLeft(rest, " ")
}

func cutBasic(scheme, token string) (user, password string, ok bool) {
	if !strings.EqualFold(scheme, "Basic ") {
		return "", "", false
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
	if err != nil {
		return "", "", false
	}
	return strings.Cut(string(pair), ":")
}

// fields yields the parameters of the query and of a form, where RFC 6750 also lets a token travel.
func fields(r *protocols.Request) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		form := r.Query
		if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), formType) {
			form += "&" + string(r.Body)
		}
		for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
			name, value, _ := strings.Cut(field, "=")
			if !yield(queryUnescape(name), queryUnescape(value)) {
				return
			}
		}
	}
}

func queryUnescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}

// isKeyParam leaves "token" and "key" alone unless the value is clearly a credential: they also name
// page cursors, objects and the signatures of download links.
func isKeyParam(name, value string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
	return slices.Contains(keyParams, name) || (name == "token" || name == "key") && hasIssuer(value)
}

// field returns the value of the first parameter with a name, or "".
func field(r *protocols.Request, name string) string {
	for given, value := range fields(r) {
		if given == name {
			return value
		}
	}
	return ""
}
