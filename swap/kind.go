package swap

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"verbot/protocols"
)

// A Kind says how credentials of one kind are checked, hidden and sent. Each protocol defines its own, and kinds are
// compared by address. Where a function is nil, the credential is treated as one token.
type Kind struct {
	// Issue gives a credential its placeholders. first is the first reading of its source, which may still be
	// under way, or nil if the credential is lazy.
	Issue func(v *Vault, c *Issued, first *Reading)
	// Check says why a source's value cannot be used, in words for the guest, or returns "".
	Check func(v *Vault, value string) (why string)
	// Secrets returns what has to be scrubbed of a value that has passed Check.
	Secrets func(v *Vault, c *Credential, value Value) ([]KnownSecret, error)

	// Authenticate is for a kind with a scheme of its own, such as a signature. It is given each request to a host of
	// the credentials, which are all of this kind. It returns nil if it has nothing to do, or the reason to refuse the request.
	Authenticate func(v *Vault, credentials []*Issued, r *protocols.Request, info RequestInfo) (Authenticator, error)
	// Delegate is told of requests that an allowed server has signed for the guest, so that Authenticate can let them pass.
	Delegate func(v *Vault, requests []protocols.Request)
	// DatabaseEnv returns the variables that point clients at a database, besides its URL. forwarded says that the
	// address is a local port of verbot's.
	DatabaseEnv func(d GuestDatabase, caFile string, forwarded bool) []string

	// NotInHeaders says that the placeholder is never swapped in a header.
	NotInHeaders bool
	// MayBeInParameters says that its services may also take such a token in a parameter, where a look-alike is then refused.
	MayBeInParameters bool
	// ForCodeHost marks a token of a service such as GitHub or GitLab.
	ForCodeHost bool
	// Advice tells a guest that has sent another credential what to send, where that is not the placeholder.
	Advice string
}

// Token is the kind of a plain token, which goes in a header or the URL.
var Token = &Kind{MayBeInParameters: true}

func (k *Kind) issue(v *Vault, c *Issued, first *Reading) {
	c.Absent = c.Optional && first.Failed()
	if k.Issue != nil {
		k.Issue(v, c, first)
		return
	}
	value, _ := first.Result()
	c.Placeholder = v.IssuePlaceholder(&c.Credential, value.Secret.Reveal())
}

func (k *Kind) check(v *Vault, value string) (why string) {
	if k.Check != nil {
		return k.Check(v, value)
	}
	return v.CheckToken(value)
}

func (k *Kind) secrets(v *Vault, c *Credential, value Value) ([]KnownSecret, error) {
	switch {
	case k.Secrets != nil:
		return k.Secrets(v, c, value)
	case value.Secret.Reveal() == "":
		return nil, nil
	}
	return []KnownSecret{{Secret: value.Secret, Credential: c.Name}}, nil
}

// CheckToken is CheckValue for a secret that is sent, and so has to be found if a response echoes it.
func (v *Vault) CheckToken(token string) (why string) {
	if len(token) < MinSecretLength {
		return fmt.Sprintf("it has fewer than %d characters, too few to be found in a response", MinSecretLength)
	}
	return v.CheckValue(token)
}

const maxToken = 32 << 10

// CheckValue says why a source's value is no secret of any length, or returns "".
func (v *Vault) CheckValue(value string) (why string) {
	switch {
	case len(value) > maxToken:
		return fmt.Sprintf("it is longer than the limit of %d KiB", maxToken>>10)
	case strings.Contains(value, "\n"):
		return "it has several lines, and a token has one"
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "it holds a control character, which no header can carry"
	case v.isPlaceholder(value):
		return "it is verbot's own placeholder, as in a shell that has read the env file"
	}
	return ""
}

// An Authenticator is what a Kind with a scheme of its own does to one request.
type Authenticator interface {
	// Credential returns the credential whose secret Apply will use, or nil.
	Credential() *Issued
	// Handling says how the rest of the plan must treat the request and its response.
	Handling() Handling
	// Apply puts the real values on the outbound request.
	Apply(ctx context.Context, out *http.Request) error
	// HandleResponse reports whether the request is worth another try, as after a challenge or with a renewed secret.
	HandleResponse(ctx context.Context, resp *http.Response) (retry bool)
	// SecretsSent returns those that Apply has used.
	SecretsSent() []KnownSecret
	// RewriteResponse takes out of a response what no scrubber can know, such as keys that have just been issued.
	RewriteResponse(resp *http.Response) error
}

// Handling is what an Authenticator asks of the rest of a plan.
type Handling struct {
	// Headers are those that it has checked itself. They are not searched for another account's credential.
	Headers []string
	// Signed says that a signature covers the request, so that its parameters and body are data, whatever they are called.
	// No other Authenticator is then applied.
	Signed bool
	// TokenError, if set, is the reason to refuse the request if it has another credential's placeholder.
	TokenError error

	// IssuesCredentials says that the response may hold new ones, and so has to be read whole.
	IssuesCredentials bool
	// KeepLength says that scrubbing must not change the length of the response.
	KeepLength bool
	// StoredObject says that a successful response is a stored file, which holds nothing of the request.
	StoredObject bool
	// Signature is the real one, once Apply has made it. It is scrubbed from this response only.
	Signature KnownSecret
	// Note is what the user should know of the response, once HandleResponse has seen it.
	Note string
}
