package awsauth

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/swap"
)

const maxSessions = 1024

// A session is keys that STS has issued, and the placeholders that the guest got for them.
type session struct {
	keys
	real       swap.Value
	secrets    []swap.KnownSecret // those of real
	credential *swap.Issued       // that they were issued for
}

// sessions are those of one workspace, the oldest first.
type sessions struct {
	mu  sync.Mutex
	all []*session
}

func (ss *sessions) add(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.all = append(ss.all[max(len(ss.all)+1-maxSessions, 0):], s)
}

func (ss *sessions) find(keyID string, c *swap.Issued) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		if s.id == keyID && s.credential.SameSource(c) {
			return s
		}
	}
	return nil
}

func asksForKeys(r *protocols.Request) bool {
	form := *r
	form.Header = http.Header{"Content-Type": {swap.FormType}} // whatever it says that it is
	if r.Path != "/" {
		form.Body = nil
	}
	for name, value := range swap.Params(&form) {
		if name == "Action" && (strings.HasPrefix(value, "AssumeRo") ||
			slices.Contains([]string{"GetSessionToken", "GetFederationToken", "GetDelegatedAccessToken"}, value)) {
			return true
		}
	}
	return false
}

// keyField matches a part of the keys in XML, and in the JSON that STS sends if asked to.
var keyField = sync.OnceValue(func() *regexp.Regexp {
	const names = `(AccessKeyId|SecretAccessKey|SessionToken)`
	return regexp.MustCompile(`<(?:\w+:)?` + names + `>([^<]+)</|"` + names + `"\s*:\s*"((?:[^"\\]|\\.)+)"`)
})

// replaceKeys replaces the keys in a response of STS with new placeholders, which then sign as those keys.
func (a *authenticator) replaceKeys(body []byte) ([]byte, error) {
	// The secret key and the token each hold what the tripwire looks for in the credential's own placeholders.
	own := a.issuer
	s := &session{credential: own, keys: keys{
		id: "ASIA" + random(base32Digits, 16), secret: random(swap.Alphanumeric, 20) + own.SecretKey[20:],
		token: random(swap.Alphanumeric, 100) + own.Placeholder,
	}}
	parts := map[string]struct {
		real        *swap.Secret
		placeholder string
	}{"AccessKeyId": {&s.real.KeyID, s.id}, "SecretAccessKey": {&s.real.Secret, s.secret}, "SessionToken": {&s.real.SessionToken, s.token}}
	var replaced []byte
	done, found := 0, keyField().FindAllSubmatchIndex(body, -1)
	for _, at := range found {
		inJSON := at[2] < 0
		if inJSON {
			at = at[4:] // past the two groups of XML
		}
		part, text := parts[string(body[at[2]:at[3]])], string(body[at[4]:at[5]])
		if !inJSON {
			text = strings.TrimSpace(html.UnescapeString(text))
		} else if json.Unmarshal([]byte(`"`+text+`"`), &text) != nil {
			return nil, swap.ErrUnreplaced
		}
		*part.real = swap.NewSecret(text)
		replaced = append(replaced, body[done:at[4]]...)
		replaced = append(replaced, part.placeholder...)
		done = at[5]
	}
	switch complete := s.real.KeyID.Reveal() != "" && s.real.Secret.Reveal() != ""; {
	case len(found) > len(parts), !complete && (a.expectsKeys || bytes.Contains(body, []byte("SecretAccessKey"))):
		return nil, swap.ErrUnreplaced
	case !complete:
		return body, nil
	}
	s.secrets = secretsOf(own.Name, s.real, s.keys)
	a.vault.AddSecrets(s.secrets...)
	swap.State[sessions](a.vault).add(s)
	return append(replaced, body[done:]...), nil
}

func random(alphabet string, length int) string {
	return swap.RandomString(rand.Reader, alphabet, length)
}
