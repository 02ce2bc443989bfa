package awsauth

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap"
)

func (a *authenticator) HandleResponse(ctx context.Context, resp *http.Response) (retry bool) {
	s := a.signer
	return s != nil && s.session == nil && refusesKeys(resp) && s.credential.Renew(ctx, s.sent)
}

// staleKeyCodes are the errors by which AWS says that it does not, or no longer, know some keys.
var staleKeyCodes = []string{
	"ExpiredToken", "InvalidAccessKeyId", "InvalidClientTokenId", "InvalidToken", "UnrecognizedClient", "AuthFailure", "RequestExpired",
}

// refusesKeys looks at the start of an error's body, and puts it back.
func refusesKeys(resp *http.Response) bool {
	if resp.StatusCode < http.StatusBadRequest || resp.StatusCode > http.StatusForbidden {
		return false
	}
	start := make([]byte, 1024)
	n, _ := resp.Body.Read(start) // an error comes again with the next read
	resp.Body = protocols.ReadCloser{Reader: io.MultiReader(bytes.NewReader(start[:n]), resp.Body), Closer: resp.Body}
	reason := resp.Header.Get("X-Amzn-Errortype") + string(start[:n])
	return resp.Request.Method == http.MethodHead || // which gives no reason
		slices.ContainsFunc(staleKeyCodes, func(code string) bool { return strings.Contains(reason, code) })
}

func (a *authenticator) SecretsSent() []swap.KnownSecret {
	switch s := a.signer; {
	case s == nil:
		return nil
	case s.session != nil:
		return s.session.secrets
	default:
		return a.vault.SecretsOf(s.credential, s.sent)
	}
}

// RewriteResponse replaces the keys that STS issues, and removes the copy of the request that S3 puts in an error, byte by byte.
func (a *authenticator) RewriteResponse(resp *http.Response) error {
	var change func([]byte) ([]byte, error)
	switch {
	case a.issuer != nil && resp.StatusCode < http.StatusMultipleChoices:
		change = a.replaceKeys
	case a.signer != nil && resp.StatusCode == http.StatusForbidden && resp.Request.Method != http.MethodHead:
		change = func(body []byte) ([]byte, error) { return requestBytes().ReplaceAll(body, nil), nil }
	default:
		return nil
	}
	resp.Header.Del("X-Amz-Crc32")
	return swap.RewriteBody(resp, change)
}

// requestBytes matches where an error of S3 spells out what was signed, which may hold the session token.
var requestBytes = protocols.LazyRegexp(`<(?:CanonicalRequest|StringToSign)Bytes>[^<]*</(?:CanonicalRequest|StringToSign)Bytes>`)
