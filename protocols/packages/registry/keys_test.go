package registry

import (
	"net/url"
	"testing"
)

func TestAKeyInAPathIsToldFromAName(t *testing.T) {
	for address, want := range map[string]string{
		"https://dl.cloudsmith.io/aBcDeFgHiJkLmNoP/acme/repo/python/simple/":       "/{}/acme/",
		"https://npm-proxy.fury.io/aBcDeF-gHiJkLmNoP/acme/":                        "/{}/acme/",
		"https://feed.test/F/acme/auth/0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0/npm/":  "/F/acme/auth/{}/",
		"https://mirror.test/npm/exb-0f1e2d3c4b5a69788796a5b4c3d2e1f0":             "/npm/{}/",
		"https://dl.cloudsmith.io/public/acme/repo/python/simple/":                 "",
		"https://npm.fury.io/acme-incorporated/":                                   "",
		"https://feed.test/acme/0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0/_packaging/a": "",
		"https://mirror.test/artifactory/api/pypi/thirdpartydependencies3/simple":  "",
		"https://mirror.test": "",
	} {
		u, _ := url.Parse(address)
		got := ""
		if key, ok := FindPathKey(u); ok {
			got = key.Before + "{}" + key.After
		}
		if got != want {
			t.Errorf("%s: got %q", address, got)
		}
	}
}
