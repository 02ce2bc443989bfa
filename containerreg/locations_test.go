package containerreg

import (
	"net/http"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
)

func TestAURLThatARegistryNamesStandsForItsBlob(t *testing.T) {
	const download = "/artifacts-downloads/namespaces/acme/repositories/images/downloads/"
	digest := "sha256:" + strings.Repeat("0", 64)
	blob := "GET r.test/v2/acme/images/app/blobs/" + digest
	d := Decoder{Locations: new(BlobLocations)}
	for _, step := range [][2]string{
		{blob, download + "ONE"},
		{blob, "https://r.test/_storage_proxy/a?sig=1"},
		{blob, "https://other.test/elsewhere"},
		{blob, "/v2/secret/blobs/" + digest},
		{blob, "/token"},
		{"GET r.test/v2/", "/sign-in"},
		{"POST r.test/v2/acme/images/app/blobs/uploads/", "/v2/acme/images/pkg/blobs/uploads/ONE"},
		{"PATCH r.test/v2/acme/images/pkg/blobs/uploads/ONE", "/artifacts-uploads/namespaces/acme/repositories/images/uploads/TWO"},
	} {
		d.ObserveResponse(testreq.Parse(step[0]), http.StatusFound, http.Header{"Location": {step[1]}})
	}
	pull := "pull acme/images/app@" + digest + " (read)"
	testreq.Check(t, d, map[string]string{
		"GET r.test" + download + "ONE":         pull,
		"GET r.test/_storage_proxy/a?sig=1":     pull,
		"GET r.test/_storage_proxy/a?sig=2":     "",
		"DELETE r.test/_storage_proxy/a?sig=1":  "",
		"GET other.test/_storage_proxy/a?sig=1": "",
		"GET r.test/elsewhere":                  "",
		"GET r.test/sign-in":                    "",
		"GET r.test/token":                      "pull /token (read)",
		"GET r.test/v2/secret/blobs/" + digest:  "pull secret@" + digest + " (read)",
		"GET r.test" + download + "TWO":         "pull acme/images/* (read)",
		"PUT r.test" + download + "ONE":         "? " + download + "ONE (unknown)",

		"GET r.test/artifacts-downloads/namespaces/distroless/repositories/gcr.io/downloads/A":  "pull distroless/* (read)",
		"PUT r.test/artifacts-uploads/namespaces/acme/repositories/images/uploads/TWO?digest=x": "push acme/images/app (write)",
		"PUT r.test/artifacts-uploads/namespaces/acme/repositories/images/uploads/OTHER":        "push acme/images/* (write)",
	})
}
