package k8s

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// mockDiscovery answers for a group with one resource in etcd, and one that its server handles in some other way.
type mockDiscovery struct {
	protocols.Upstream
	allowsWrites bool
	asked        string
}

func (d *mockDiscovery) Allows([]protocols.Action) bool { return d.allowsWrites }

func (d *mockDiscovery) Query(_ context.Context, question *protocols.Request) (*http.Response, error) {
	d.asked = question.Path
	const list = `{"resources":[{"name":"widgets","storageVersionHash":"x"},{"name":"projects"}]}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(list))}, nil
}

func TestADryRunThatAServerMayIgnore(t *testing.T) {
	for _, c := range []struct {
		path, asks            string
		allowsWrites, refused bool
	}{
		{path: "/apis/example.test/v1/projects/p?dryRun=All", asks: "/apis/example.test/v1", refused: true},
		{path: "/apis/example.test/v1/projects/p?dryRun=All", allowsWrites: true},
		{path: "/apis/example.test/v1/projects/p"},
		{path: "/k8s/clusters/c-1/apis/example.test/v1/widgets/w?dryRun=All", asks: "/k8s/clusters/c-1/apis/example.test/v1"},
		{path: "/apis/apps/v1/namespaces/dev/deployments/d?dryRun=All"},
		{path: "/apis/rbac.authorization.k8s.io/v1/clusterroles/r?dryRun=All"},
	} {
		server := &mockDiscovery{allowsWrites: c.allowsWrites}
		_, err := Decoder{}.Screen(t.Context(), testreq.Parse("DELETE k8s.example.test"+c.path), server)
		if (err != nil) != c.refused || server.asked != c.asks {
			t.Errorf("%+v: got %v, after asking %q", c, err, server.asked)
		}
	}
}
