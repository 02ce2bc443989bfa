package swap

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The placeholders of a login's tokens are made from that of its credential, so they need no storing, and each
// stands for whichever token has its role by now.

// placeholderSuffix returns what each placeholder of a role ends in. Its last part is what the tripwire looks for.
func placeholderSuffix(placeholder string, role tokenRole) string {
	const length = 44 // whole groups of Base64, as a JWT's signature
	sum, mark := sha256.Sum256([]byte(string(role)+placeholder)), placeholder[max(len(placeholder)-tripwireSuffixLength, 0):]
	return hex.EncodeToString(sum[:])[:length-len(mark)] + mark
}

// placeholderFor returns the placeholder of a real token, in its shape.
func placeholderFor(placeholder string, role tokenRole, real string) string {
	end := placeholderSuffix(placeholder, role)
	if claims, ok := publicClaimsOf(real); ok {
		encode := base64.RawURLEncoding.EncodeToString
		return encode([]byte(`{"alg":"RS256","kid":"verbot","typ":"JWT"}`)) + "." + encode(claims) + "." + end
	}
	prefix := cmp.Or(publicPrefix(real), PlaceholderPrefix)
	return prefix + strings.Repeat("x", max(len(real)-len(prefix)-len(end), 0)) + end
}

func (c *Issued) placeholdersFor(t TokenSet) TokenSet {
	for role, token := range t.byRole() {
		if real := token.Reveal(); real != "" {
			*token = NewSecret(placeholderFor(c.Placeholder, role, real))
		}
	}
	return t
}

// roleOf returns the role that a value is the placeholder of, or "". The credential's own is that of the refresh token.
func (c *Issued) roleOf(value string) tokenRole {
	if value == c.Placeholder {
		return refreshRole
	}
	for _, role := range []tokenRole{accessRole, refreshRole, idRole, keyRole} {
		if strings.HasSuffix(value, placeholderSuffix(c.Placeholder, role)) &&
			strings.Trim(value, Alphanumeric+"._-") == "" { // and not a list of tokens
			return role
		}
	}
	return ""
}

// publicClaims are the claims that say who has signed in, to what and until when, and that open nothing. Those with
// a list are objects, of which that much is kept.
var publicClaims = map[string][]string{
	"iss": nil, "sub": nil, "aud": nil, "azp": nil, "client_id": nil, "exp": nil, "iat": nil, "nbf": nil, "auth_time": nil, "nonce": nil,
	"scope": nil, "scp": nil, "email": nil, "email_verified": nil, "name": nil, "preferred_username": nil,

	"https://api.openai.com/profile": {"email", "email_verified"},
	"https://api.openai.com/auth": {
		"chatgpt_plan_type", "chatgpt_account_id", "chatgpt_account_user_id", "chatgpt_user_id", "user_id", "chatgpt_account_is_fedramp",
		"chatgpt_compute_residency", "chatgpt_data_residency", "organization_id", "project_id", "completed_platform_onboarding",
		"is_org_owner",
	},
}

// publicClaimsOf returns what a client may read of a token, if it is a JWT.
func publicClaimsOf(token string) ([]byte, bool) {
	if !IsJWT(token) {
		return nil, false
	}
	var claims map[string]json.RawMessage
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(strings.Split(token, ".")[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return nil, false
	}
	for name, value := range claims {
		var inner map[string]json.RawMessage
		switch members, ok := publicClaims[name]; {
		case ok && members == nil:
		case ok && json.Unmarshal(value, &inner) == nil:
			maps.DeleteFunc(inner, func(member string, _ json.RawMessage) bool { return !slices.Contains(members, member) })
			claims[name], _ = json.Marshal(inner) // it has just been parsed
		default:
			delete(claims, name)
		}
	}
	kept, err := json.Marshal(claims)
	return kept, err == nil
}

// expiryOf returns when a JWT ends, or zero.
func expiryOf(token string) time.Time {
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	if err != nil || claims.ExpiresAt == nil {
		return time.Time{}
	}
	return claims.ExpiresAt.Time
}
