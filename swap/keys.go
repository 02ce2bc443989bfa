package swap

import (
	"cmp"
	"slices"
	"strings"
)

// keys are placeholders in the form of AWS's keys.
type keys struct{ id, secret, token string }

const base32Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"

// An awsKeeper keeps a key id, a secret key and perhaps a session token.
type awsKeeper struct{}

func (awsKeeper) issue(v *Vault, c *Issued, first *Reading) {
	own := v.issueKeys(c.Name)
	c.Placeholder, c.SecretKey = own.id, own.secret
	c.Absent = c.Optional && first.Failed()
}

// unfit takes a secret key of any length, since that is never sent.
func (awsKeeper) unfit(v *Vault, secretKey string) string { return v.CheckValue(secretKey) }

func (awsKeeper) secrets(v *Vault, c *Credential, value Value) ([]KnownSecret, error) {
	return heldKeys(c.Name, value, v.issueKeys(c.Name)), nil
}

func (v *Vault) issueKeys(credential string) keys {
	second := credential + "/secret-key" // no credential's name has a slash
	v.mu.Lock()
	defer v.mu.Unlock()
	k := keys{id: v.placeholders[credential], secret: v.placeholders[second]}
	if !strings.HasPrefix(k.id, "AKIA") || len(k.id) != 20 || len(k.secret) != 40 {
		k.id = "AKIA" + RandomString(v.entropy(credential), base32Digits, 16)
		k.secret = RandomString(v.entropy(second), Alphanumeric, 40)
		v.placeholders[credential], v.placeholders[second] = k.id, k.secret
	}
	return k
}

// heldKeys returns what is scrubbed of real keys. An emulator's, such as "test", would match too much to be worth it.
func heldKeys(credential string, real Value, standIn keys) []KnownSecret {
	issuer := standIn.id[:4] // AKIA for a credential's own keys, and ASIA for a session's
	token := cmp.Or(standIn.token, MaskOf(real.SessionToken))
	return slices.DeleteFunc([]KnownSecret{
		{Secret: real.KeyID, Credential: credential, Placeholder: standIn.id, WholeOnly: true, Role: issuer + " id"},
		{Secret: real.Secret, Credential: credential, Placeholder: standIn.secret, Role: issuer + " secret"},
		{Secret: real.SessionToken, Credential: credential, Placeholder: token, WholeOnly: true, Role: issuer + " token"},
	}, func(h KnownSecret) bool { return len(h.Secret.Reveal()) < weakBelow })
}
