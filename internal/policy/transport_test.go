package policy

import (
	"net/http"
	"net/url"
	"testing"

	"verbot/protocols/mcp"
)

func TestALoginIsLocalOnlyWhereItsRouteEnds(t *testing.T) {
	const routes = `route a.test:443 192.0.2.1:443
route a.test 127.0.0.1:8443
route b.test:80 localhost:8080
route localhost:9000 192.0.2.1:443
`
	for address, want := range map[string]bool{
		"https://a.test/mcp": false, "https://a.test:8443/mcp": true, "https://b.test:80/mcp": true, "https://b.test/mcp": false,
		"http://localhost:9001/mcp": true, "https://localhost:9000/mcp": false,
	} {
		p, err := loader(t, "credential server mcp url="+address+"\n"+routes).Load()
		if err != nil {
			t.Fatal(err)
		}
		if got := mcp.ConfiguredServers(p.Config)[0].OAuth(p.Config).Local; got != want {
			t.Errorf("%s: got %t", address, got)
		}
	}
}

func TestOwnRequestsChooseTheParentAsAGuestsDo(t *testing.T) {
	t.Setenv("NO_PROXY", "inside.test")
	p, err := loader(t, "set parent-proxy http://parent.test:3128\nroute routed.test 192.0.2.1:443\n").Load()
	if err != nil {
		t.Fatal(err)
	}
	transport := new(http.Transport)
	p.AdjustTransport(transport)
	for host, want := range map[string]bool{"outside.test": true, "sso.inside.test": false, "routed.test": false, "localhost:8443": false} {
		parent, err := transport.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: host}})
		if err != nil || (parent != nil) != want {
			t.Errorf("%s: got %v, %v", host, parent, err)
		}
	}
}
