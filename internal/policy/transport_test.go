package policy

import (
	"net/url"
	"testing"
)

func TestALoginIsLocalOnlyWhereItsRouteEnds(t *testing.T) {
	p, err := loader(t, `route a.test:443 192.0.2.1:443
route a.test 127.0.0.1:8443
route b.test:80 localhost:8080
route localhost:9000 192.0.2.1:443
`).Load()
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"https://a.test/mcp": false, "https://a.test:8443/mcp": true, "http://b.test/mcp": true, "https://b.test/mcp": false,
		"http://localhost:9001/mcp": true, "https://localhost:9000/mcp": false,
	} {
		if got := p.leadsToLoopback(address); got != want {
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
	for host, want := range map[string]bool{"outside.test": true, "sso.inside.test": false, "routed.test": false, "localhost:8443": false} {
		if parent, err := p.parentFor(&url.URL{Scheme: "https", Host: host}); err != nil || (parent != nil) != want {
			t.Errorf("%s: got %v, %v", host, parent, err)
		}
	}
}
