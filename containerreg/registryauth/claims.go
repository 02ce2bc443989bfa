package registryauth

import (
	"slices"

	"verbot/swap"

	"github.com/golang-jwt/jwt/v5"
)

// Claims returns what the registry token behind a placeholder says of itself: whose it is, and the actions
// that it grants on each repository. The map is nil if the token does not say.
func Claims(v *swap.Vault, placeholder string) (subject string, access map[string][]string) {
	known := swap.State[registries](v)
	known.mu.Lock()
	defer known.mu.Unlock()
	i := slices.IndexFunc(known.tokens, func(t *registryToken) bool { return t.Placeholder == placeholder })
	if i < 0 {
		return "", nil
	}
	var claims struct {
		jwt.RegisteredClaims
		Access []struct {
			Type, Name string
			Actions    []string
		}
	}
	// It has come from its issuer over verified TLS, and nothing is allowed on its word.
	_, _, err := jwt.NewParser().ParseUnverified(known.tokens[i].Secret.Reveal(), &claims)
	if err != nil || claims.Access == nil {
		return claims.Subject, nil
	}
	access = map[string][]string{}
	for _, a := range claims.Access {
		if a.Type == "repository" {
			access[a.Name] = append(access[a.Name], a.Actions...)
		}
	}
	return claims.Subject, access
}
