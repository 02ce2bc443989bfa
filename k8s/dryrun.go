package k8s

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"verbot/protocols"
)

// builtInGroups are served by kube-apiserver itself, as is every group without a dot in its name.
var builtInGroups = []string{
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
	"certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
	"internal.apiserver.k8s.io", "networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io",
	"storage.k8s.io", "storagemigration.k8s.io",
}

const maxDiscoverySize = 4 << 20

// Screen stops a dry run that the server may carry out. Built-in and custom resources honour one, but an aggregated
// API server is free to ignore it. Such a request passes only if the policy would allow it as a real one.
func (d Decoder) Screen(ctx context.Context, r *protocols.Request, upstream protocols.Upstream) (*protocols.Filter, error) {
	t, err := d.requestInfo(r)
	if err != nil || t.resource == "" || !t.isMutating() || !strings.Contains(t.group, ".") || slices.Contains(builtInGroups, t.group) {
		return nil, nil //nolint:nilerr // Decode has called it unknown
	}
	asDryRun := t.resourceActions(r)
	t.ignoresDryRun = true
	asReal := protocols.InProtocol(Name, t.resourceActions(r))
	sameEffect := func(a, b protocols.Action) bool { return a.Effect == b.Effect }
	if slices.EqualFunc(asDryRun, asReal, sameEffect) || upstream.Allows(asReal) || t.hasStorageVersion(ctx, r, upstream) {
		return nil, nil
	}
	return nil, &protocols.RefusalError{
		By: "dry-run-check",
		Reason: "the server does not show that " + t.groupResource() +
			" honours a dry run, and the policy does not allow the real " + t.verb,
	}
}

// hasStorageVersion asks the server whether the resource has a storage version. The API server's library publishes one for the
// resources that it keeps in etcd itself, including custom ones, and for those it also honours a dry run. Any user may send
// this query.
func (t *requestInfo) hasStorageVersion(ctx context.Context, r *protocols.Request, upstream protocols.Upstream) bool {
	path, _ := url.PathUnescape(r.Path) // requestInfo has checked the escapes
	groupVersion := "/" + strings.Join(t.path[:3], "/")
	prefix, _, _ := strings.Cut(path, groupVersion)
	resp, err := upstream.Query(ctx, &protocols.Request{
		To: r.To, Method: http.MethodGet, Path: (&url.URL{Path: prefix + groupVersion}).EscapedPath(),
		Header: http.Header{"Accept": {"application/json"}},
	})
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	var list metav1.APIResourceList
	if resp.StatusCode != http.StatusOK {
		return false
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxDiscoverySize)).Decode(&list); err != nil {
		return false
	}
	return slices.ContainsFunc(list.APIResources, func(a metav1.APIResource) bool {
		return a.Name == t.resource && a.StorageVersionHash != ""
	})
}
