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

func (awsKeeper) issue(v *Vault, c *issued, first *reading) {
	own := v.issueKeys(c.Name)
	c.placeholder, c.secretKey = own.id, own.secret
	c.absent = c.Optional && first.failed()
}

// unfit takes a secret key of any length, since that is never sent.
func (awsKeeper) unfit(v *Vault, secretKey string) string { return v.malformed(secretKey) }

func (awsKeeper) secrets(v *Vault, c *Credential, value Value) ([]held, error) {
	return heldKeys(c.Name, value, v.issueKeys(c.Name)), nil
}

func (v *Vault) issueKeys(credential string) keys {
	second := credential + "/secret-key" // no credential's name has a slash
	v.mu.Lock()
	defer v.mu.Unlock()
	k := keys{id: v.placeholders[credential], secret: v.placeholders[second]}
	if !strings.HasPrefix(k.id, "AKIA") || len(k.id) != 20 || len(k.secret) != 40 {
		k.id = "AKIA" + draw(v.entropy(credential), base32Digits, 16)
		k.secret = draw(v.entropy(second), mixedCase, 40)
		v.placeholders[credential], v.placeholders[second] = k.id, k.secret
	}
	return k
}

// heldKeys returns what is scrubbed of real keys. An emulator's, such as "test", would match too much to be worth it.
func heldKeys(credential string, real Value, standIn keys) []held {
	issuer := standIn.id[:4] // AKIA for a credential's own keys, and ASIA for a session's
	token := cmp.Or(standIn.token, masked(real.SessionToken))
	return slices.DeleteFunc([]held{
		{secret: real.KeyID, credential: credential, standIn: standIn.id, whole: true, role: issuer + " id"},
		{secret: real.Secret, credential: credential, standIn: standIn.secret, role: issuer + " secret"},
		{secret: real.SessionToken, credential: credential, standIn: token, whole: true, role: issuer + " token"},
	}, func(h held) bool { return len(h.secret.Reveal()) < weakBelow })
}
