package swap

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"verbot/protocols"
)

// A mockAuthenticator puts its credential's name in a header.
type mockAuthenticator struct {
	credential *Issued
	signed     bool
}

func (m mockAuthenticator) Credential() *Issued { return m.credential }
func (m mockAuthenticator) Handling() Handling  { return Handling{Signed: m.signed} }

func (m mockAuthenticator) Apply(_ context.Context, out *http.Request) error {
	out.Header.Add("Applied", m.credential.Name)
	return nil
}

func (mockAuthenticator) HandleResponse(context.Context, *http.Response) bool { return false }
func (mockAuthenticator) SecretsSent() []KnownSecret                          { return nil }
func (mockAuthenticator) RewriteResponse(*http.Response) error                { return nil }

func TestASignedRequestGetsNoSecondCredential(t *testing.T) {
	for _, order := range [][]string{{"signer", "login"}, {"login", "signer"}} {
		var credentials []Credential
		for _, name := range order {
			c := credential(realToken)
			c.Name = name
			c.Kind = &Kind{Authenticate: func(_ *Vault, own []*Issued, _ *protocols.Request, _ RequestInfo) (Authenticator, error) {
				return mockAuthenticator{own[0], name == "signer"}, nil
			}}
			credentials = append(credentials, c)
		}
		set := NewVault(nil, func(*SourceError) {}).Load(credentials)
		plan, err := set.Plan(&protocols.Request{To: own, Method: "GET", Path: "/"}, RequestInfo{Encrypted: true})
		if err != nil {
			t.Fatal(err)
		}
		out := &http.Request{URL: &url.URL{}, Header: http.Header{}}
		if err := plan.Apply(t.Context(), out); err != nil {
			t.Fatal(err)
		}
		if got := out.Header["Applied"]; !slices.Equal(got, []string{"signer"}) {
			t.Errorf("with the credentials %q, the request got %q", order, got)
		}
		if got := plan.Credentials(); !slices.Equal(got, []string{"signer"}) {
			t.Errorf("with the credentials %q, the plan names %q", order, got)
		}
	}
}
