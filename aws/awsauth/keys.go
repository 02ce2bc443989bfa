// Package awsauth is how an aws credential is used. The guest signs with placeholder keys; verbot checks that signature,
// and makes it again with the real ones. Keys that STS issues become placeholders too.
package awsauth

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"verbot/swap"
)

// Kind is that of a key id, a secret key and perhaps a session token.
var Kind = &swap.Kind{
	Issue: func(v *swap.Vault, c *swap.Issued, _ *swap.Reading) {
		own := issueKeys(v, c.Name)
		c.Placeholder, c.SecretKey = own.id, own.secret
	},
	Check: (*swap.Vault).CheckValue, // of any length, since a secret key is never sent
	Secrets: func(v *swap.Vault, c *swap.Credential, value swap.Value) ([]swap.KnownSecret, error) {
		return secretsOf(c.Name, value, issueKeys(v, c.Name)), nil
	},
	Authenticate: authenticate,
	Delegate:     delegate,
	NotInHeaders: true,
	Advice:       "sign with its placeholder keys, or with keys that STS has given for them in this run",
}

// keys are placeholders in the form of AWS's keys.
type keys struct{ id, secret, token string }

const base32Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"

func issueKeys(v *swap.Vault, credential string) keys {
	valid := func(id, secret string) bool {
		return strings.HasPrefix(id, "AKIA") && len(id) == 20 && len(secret) == 40
	}
	id, secret := v.IssueKeyPair(credential, valid, func(forID, forSecret io.Reader) (string, string) {
		return "AKIA" + swap.RandomString(forID, base32Digits, 16), swap.RandomString(forSecret, swap.Alphanumeric, 40)
	})
	return keys{id: id, secret: secret}
}

// secretsOf returns what is scrubbed of real keys. An emulator's, such as "test", would match too much to be worth it.
func secretsOf(credential string, real swap.Value, placeholders keys) []swap.KnownSecret {
	issuer := placeholders.id[:4] // AKIA for a credential's own keys, and ASIA for a session's
	token := cmp.Or(placeholders.token, swap.MaskOf(real.SessionToken))
	return slices.DeleteFunc([]swap.KnownSecret{
		{Secret: real.KeyID, Credential: credential, Placeholder: placeholders.id, WholeOnly: true, Role: issuer + " id"},
		{Secret: real.Secret, Credential: credential, Placeholder: placeholders.secret, Role: issuer + " secret"},
		{Secret: real.SessionToken, Credential: credential, Placeholder: token, WholeOnly: true, Role: issuer + " token"},
	}, func(h swap.KnownSecret) bool { return len(h.Secret.Reveal()) < swap.WeakSecretLength })
}
