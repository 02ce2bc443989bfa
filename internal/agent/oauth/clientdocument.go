package oauth

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// documentPort is the redirect's port in a document that names no other. Some servers compare the port too,
// although RFC 8252 says not to, so a document needs a fixed one.
const documentPort = 33419

// A ClientDocument is a client ID metadata document (draft-ietf-oauth-client-id-metadata-document): a description
// of a client, published at the URL that is its id. An authorization server fetches it in place of a registration.
type ClientDocument struct {
	ClientID string `json:"client_id"`
	oauthex.ClientRegistrationMetadata
}

// NewClientDocument returns the document to publish at an address. Port 0 stands for the usual one.
func NewClientDocument(address string, port uint16) (*ClientDocument, error) {
	if !isDocumentURL(address) {
		return nil, fmt.Errorf("%q cannot be a client id; it has to be an https URL with a path, such as https://example.com/verbot.json",
			address)
	}
	if port == 0 {
		port = documentPort
	}
	return &ClientDocument{address, clientMetadata(loopbackRedirect(port).String(), "none")}, nil
}

func clientMetadata(redirect, authMethod string) oauthex.ClientRegistrationMetadata {
	return oauthex.ClientRegistrationMetadata{
		ClientName: "verbot", ApplicationType: "native", RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: authMethod,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
}

func isDocumentURL(clientID string) bool {
	u, err := url.Parse(clientID)
	return err == nil && u.Scheme == "https" && u.Host != "" && len(u.Path) > 1 && u.User == nil && u.Fragment == ""
}

// documentAdvice is for a user whose server takes such a document, and does not register verbot.
const documentAdvice = "it takes a client ID metadata document: " +
	"publish the output of `verbot login --client-metadata URL` at that https URL, and add client-id=URL to the credential"

// redirectFromDocument reads the document that a client id names, and returns the redirect to use. A mistake in the document
// would otherwise show only in the browser, while verbot waits. Port 0 takes the document's own.
func redirectFromDocument(ctx context.Context, w checkedTransport, clientID string, port uint16) (*url.URL, error) {
	document, err := firstDocument(ctx, w, []string{clientID}, func(d *ClientDocument) bool { return d.ClientID != "" })
	switch {
	case err != nil: // the authorization server may reach what this machine cannot
		return loopbackRedirect(port), nil
	case document == nil:
		return nil, fmt.Errorf("there is no client ID metadata document at %s; "+
			"publish the output of `verbot login --client-metadata %[1]s` there", clientID)
	case document.ClientID != clientID:
		return nil, fmt.Errorf("the document at %s has the client_id %q; the two have to be equal", clientID, document.ClientID)
	case !slices.Contains([]string{"", "none"}, document.TokenEndpointAuthMethod):
		return nil, fmt.Errorf(`the document at %s needs "token_endpoint_auth_method": "none", since verbot has no key of its own`,
			clientID)
	}
	for _, uri := range document.RedirectURIs {
		redirect, err := url.Parse(uri)
		if err != nil || redirect.Scheme != "http" || !IsLoopback(redirect.Hostname()) {
			continue
		}
		if port != 0 {
			redirect = withPort(redirect, strconv.Itoa(int(port)))
		}
		return redirect, nil
	}
	return nil, fmt.Errorf("the document at %s has no redirect to this machine; add %s to its redirect_uris",
		clientID, loopbackRedirect(documentPort))
}
