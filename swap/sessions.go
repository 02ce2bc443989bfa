package swap

import (
	"bytes"
	"encoding/json"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

const maxSessions = 1024

// A session is keys that STS has issued, and the placeholders that the guest got for them.
type session struct {
	keys
	real    Value
	secrets []KnownSecret // those of real
	from    *cachedSecret // of the credential that they were issued for
}

func asksForKeys(r *protocols.Request) bool {
	form := *r
	form.Header = http.Header{"Content-Type": {formType}} // whatever it says that it is
	if r.Path != "/" {
		form.Body = nil
	}
	for name, value := range Params(&form) {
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

// catchKeys replaces the keys in an answer of STS with new placeholders, which then sign as those keys.
func (p *Plan) catchKeys(body []byte) ([]byte, error) {
	// The secret key and the token each hold what the tripwire looks for in the credential's own placeholders.
	own := p.issuer
	s := &session{from: own.cache, keys: keys{
		id: "ASIA" + random(base32Digits, 16), secret: random(Alphanumeric, 20) + own.SecretKey[20:],
		token: random(Alphanumeric, 100) + own.Placeholder,
	}}
	parts := map[string]struct {
		real    *Secret
		standIn string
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
			return nil, ErrUnreplaced
		}
		*part.real = NewSecret(text)
		replaced = append(replaced, body[done:at[4]]...)
		replaced = append(replaced, part.standIn...)
		done = at[5]
	}
	switch complete := s.real.KeyID.Reveal() != "" && s.real.Secret.Reveal() != ""; {
	case len(found) > len(parts), !complete && (p.expectsKeys || bytes.Contains(body, []byte("SecretAccessKey"))):
		return nil, ErrUnreplaced
	case !complete:
		return body, nil
	}
	p.set.vault.addSession(s, own.Name)
	return append(replaced, body[done:]...), nil
}

func (v *Vault) addSession(s *session, credential string) {
	s.secrets = heldKeys(credential, s.real, s.keys)
	v.AddSecrets(s.secrets...)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sessions = append(v.sessions[max(len(v.sessions)+1-maxSessions, 0):], s)
}
