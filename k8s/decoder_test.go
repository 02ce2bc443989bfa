package k8s

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	server "k8s.io/apiserver/pkg/endpoints/request"

	"verbot/internal/testutil/testdeps"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

var request = testreq.Parse

func protobuf(object interface{ Marshal() ([]byte, error) }, more ...byte) string {
	raw, _ := object.Marshal()
	envelope, _ := (&runtime.Unknown{Raw: append(raw, more...)}).Marshal()
	return " | Content-Type: application/vnd.kubernetes.protobuf | <k8s\x00" + string(envelope)
}

func deployment(replicas *int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: replicas}}
}

const (
	dev       = " /api/v1/namespaces/dev/"
	web       = " /apis/apps/v1/namespaces/dev/deployments/web"
	websocket = " | Connection: Upgrade | Upgrade: websocket"
	merge     = " | Content-Type: application/merge-patch+json | <"
	jsonPatch = " | Content-Type: application/json-patch+json | <"
	apply     = " | Content-Type: application/apply-patch+yaml | <"
)

var dryRun = &metav1.DeleteOptions{DryRun: []string{"All"}}

var cases = map[string]string{
	"GET /":                                  "get / (read)",
	"GET /api/v1/pods":                       "list _/pods (read)",
	"GET" + dev + "pods?watch=1" + websocket: "watch dev/pods (read)",
	"GET" + dev + "pods?fieldSelector=metadata.name%3Dweb":                                "list dev/pods/web (read)",
	"GET /api/v1/watch/namespaces/dev/pods/web":                                           "watch dev/pods/web (read)",
	"GET" + dev + "pods/web/log?follow=true" + websocket:                                  "get dev/pods/web/log (read)",
	"GET /k8s/clusters/c-1/apis/x.example.com/v1/widgets/w":                               "get _/widgets.x.example.com/w (read)",
	"GET /api/endpoints/1/kubernetes/api/v1/secrets":                                      "list _/secrets (secret)",
	"GET /k8s/clusters/c-1/version":                                                       "get /version (read)",
	"GET /openapi/v3/apis/apps/v1?hash=1":                                                 "get /openapi/v3/apis/apps/v1 (read)",
	"GET /apis/custom.metrics.k8s.io/v1/nodes/n/load":                                     "get _/nodes.custom.metrics.k8s.io/n/load (read)",
	"DELETE /api/v1/namespaces/dev":                                                       "delete dev/namespaces/dev (destructive)",
	"DELETE" + dev + "pods":                                                               "deletecollection dev/pods (destructive)",
	"POST" + dev + `pods | <{"metadata":{"name":"web"}}`:                                  "create dev/pods/web (write)",
	"POST" + dev + "pods | Content-Type: application/yaml | <metadata:\n  name: web":      "create dev/pods/web (write)",
	"POST /apis/apps/v1/namespaces/dev/deployments" + protobuf(deployment(new(int32(0)))): "create dev/deployments.apps/web (write)",
	"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews":                         "create _/selfsubjectaccessreviews.authorization.k8s.io (read)",
	"POST /apis/example.com/v1/selfsubjectaccessreviews":                                  "create _/selfsubjectaccessreviews.example.com (write)",

	// Never reads.
	"GET" + dev + "pods/web/exec?command=id" + websocket:    "exec dev/pods/web/exec (unknown)",
	"GET" + dev + "pods/web%2F%65xec":                       "exec dev/pods/web/exec (unknown)",
	"POST" + dev + "pods/web/attach?dryRun=All":             "attach dev/pods/web/attach (unknown)",
	"HEAD" + dev + "pods/web/portforward/":                  "portforward dev/pods/web/portforward (unknown)",
	"GET /api/v1/nodes/n/proxy//api/v1/pods":                "proxy _/nodes/n/proxy (unknown)",
	"GET /api/v1/proxy/namespaces/dev/services/s/x":         "proxy dev/services/s (unknown)",
	"PUT /apis/x.example.com/v1/machines/m/stop?dryRun=All": "update _/machines.x.example.com/m/stop (unknown)",
	"GET /apis/x.example.com/v1/machines/m" + websocket:     "get _/machines.x.example.com/m (unknown)",
	"GET" + dev + "pods/..%20/secrets":                      "? /api/v1/namespaces/dev/pods/..%20/secrets (unknown)",
	"GET /v3/tokens":                                        "get /v3/tokens (unknown)",
	"GET" + dev + "pods/../secrets":                         "? /api/v1/namespaces/dev/pods/../secrets (unknown)",
	"GET" + dev + "/secrets":                                "? /api/v1/namespaces/dev//secrets (unknown)",
	"GET" + dev + "%2573ecrets":                             "? /api/v1/namespaces/dev/%2573ecrets (unknown)",
	"DELETE /api/v1/watch/pods":                             "? /api/v1/watch/pods (unknown)",
	"GET /api/v1/pods | X-Http-Method-Override: DELETE":     "? /api/v1/pods (unknown)",

	// Secrets.
	"GET" + dev + "secrets/db":                             "get dev/secrets/db (secret)",
	"GET /api/v1/watch/secrets":                            "watch _/secrets (secret)",
	"PATCH" + dev + "secrets/db?dryRun=All" + merge + "{}": "patch dev/secrets/db (secret)",
	"PUT" + dev + "secrets/db | <{}":                       "update dev/secrets/db (secret), update dev/secrets/db (write)",
	"DELETE" + dev + "secrets?dryRun=All":                  "deletecollection dev/secrets (secret)",
	"DELETE" + dev + "secrets/db":                          "delete dev/secrets/db (destructive), delete dev/secrets/db (secret)",
	"POST" + dev + "serviceaccounts/a/token?dryRun=All": "create dev/serviceaccounts/a/token (secret), " +
		"create dev/serviceaccounts/a/token (write)",
	"GET /apis/certificates.k8s.io/v1/certificatesigningrequests": "list _/certificatesigningrequests.certificates.k8s.io (secret)",

	// Dry runs.
	"POST" + dev + "pods?dryRun=All | <{}":                                                   "create dev/pods (read)",
	"POST" + dev + "pods?dryrun=All":                                                         "create dev/pods (write)",
	"POST" + dev + "pods?dryRun=":                                                            "create dev/pods (write)",
	"POST" + dev + "pods?a=1;dryRun=All":                                                     "? /api/v1/namespaces/dev/pods (unknown)",
	"POST" + dev + `pods | <{"dryRun":["All"]}`:                                              "create dev/pods (write)",
	"DELETE" + dev + "pods/web?dryRun=All":                                                   "delete dev/pods/web (read)",
	"DELETE" + dev + `pods/web | <{"dryRun":["All"]}`:                                        "delete dev/pods/web (read)",
	"DELETE" + dev + "pods/web" + protobuf(dryRun):                                           "delete dev/pods/web (read)",
	"DELETE" + dev + "pods/web | Content-Type: application/yaml | <dryRun: [All]":            "delete dev/pods/web (read)",
	"DELETE" + dev + "pods/web?dryRun=All | <{}":                                             "delete dev/pods/web (destructive)",
	"DELETE" + dev + "pods/web?dryRun=All" + protobuf(&metav1.DeleteOptions{}):               "delete dev/pods/web (destructive)",
	"DELETE" + dev + `pods/web | <{"DryRun":["All"]}`:                                        "delete dev/pods/web (destructive)",
	"DELETE" + dev + `pods/web | <{"dryRun":["All"],"dry\u0052un":[]}`:                       "delete dev/pods/web (destructive)",
	"DELETE" + dev + `pods/web | Content-Encoding: gzip | <{"dryRun":["All"]}`:               "delete dev/pods/web (destructive)",
	"POST" + dev + "pods/web/eviction | <{}":                                                 "create dev/pods/web/eviction (destructive)",
	"POST" + dev + `pods/web/eviction | <{"deleteOptions":{"dryRun":["All"]}}`:               "create dev/pods/web/eviction (read)",
	"POST" + dev + "pods/web/eviction" + protobuf(&policyv1.Eviction{DeleteOptions: dryRun}): "create dev/pods/web/eviction (read)",

	// Impersonation.
	"GET /version | Impersonate-User: system:serviceaccount:dev:bot | Impersonate-Group: system:masters": "get /version (read), " +
		"impersonate _/groups/system:masters (unknown), impersonate dev/serviceaccounts/bot (unknown)",
}

func TestDecode(t *testing.T) { testreq.Check(t, Decoder{}, cases) }

func TestScalingToZero(t *testing.T) {
	scale := func(n int32) *autoscalingv1.Scale {
		return &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: n}}
	}
	for want, texts := range map[protocols.Effect][]string{
		protocols.Destructive: {
			"PATCH" + web + merge + `{"spec":{"replicas":0}}`,
			"PATCH" + web + merge + `{"spec":{"replicas":0e1}}`,
			"PATCH" + web + merge + `{"spec":{"replicas":4294967296}}`,
			"PATCH" + web + merge + `{"$deleteFromPrimitiveList/spec":{"replicas":0}}`,
			"PATCH" + web + "/scale" + merge + `{"spec":{"replicas":2,"$deleteFromPrimitiveList/replicas":0}}`,
			"PATCH" + web + apply + "zero: &z 0x0\nspec: {replicas: *z}",
			"PATCH" + web + jsonPatch + `[{"op":"replace","path":"/spec/replicas","value":0}]`,
			"PATCH" + web + jsonPatch + `[{"op":"add","path":"x/spec","value":{"replicas":0}}]`,
			"PATCH" + web + jsonPatch + `[{"op":"copy","from":"/spec/minReadySeconds","path":"/spec/replicas"}]`,
			"PUT" + web + protobuf(deployment(new(int32(0)))),
			"PUT" + web + protobuf(deployment(new(int32(3))), 0x12, 2, 0x08, 0), // a second piece of the spec
			"PUT" + web + `/scale | <{"spec":{}}`,
			"PUT" + web + "/scale" + protobuf(scale(0)),
			"PATCH" + web + "/scale" + merge + `{"spec":null}`,
			"PATCH" + web + "/scale" + jsonPatch + `[{"op":"add","path":"/spec/replicas","value":2},{"op":"remove","path":"/spec"}]`,
			"PATCH /apis/x.example.com/v1/widgets/w" + merge + `{"spec":{"replicas":0}}`,
		},
		protocols.Write: {
			"PATCH" + web + merge + `{"spec":{"replicas":2,"template":{"replicas":0}}}`,
			"PATCH" + web + merge + `{"spec":{"replicas":null}}`,
			"PATCH" + web + "/status" + merge + `{"spec":{"replicas":0},"status":{"replicas":0}}`,
			"PATCH" + web + jsonPatch +
				`[{"op":"test","path":"/spec/replicas","value":0},{"op":"replace","path":"/spec/replicas","value":1}]`,
			"PATCH" + web + "/scale" + merge + `{"spec":{"replicas":1}}`,
			"PUT" + web + "/scale" + protobuf(scale(1)),
			"PUT" + web + protobuf(deployment(nil)),
			"PUT" + dev + "configmaps/c" + protobuf(deployment(new(int32(0)))),
		},
		protocols.Unknown: {
			"PATCH" + web + merge + `{"spec":{"replicas":1},"spec":{"replicas":0}}`,
			"PATCH" + web + apply + "spec: {replicas: 1, replicas: 0}",
			"PATCH" + web + merge + strings.Repeat("[", 1001) + strings.Repeat("]", 1001),
			"PUT" + web + " | Content-Type: application/cbor | <\xa0",
		},
	} {
		for _, text := range texts {
			got := (Decoder{}).Decode(request(text))[0]
			if got.Effect != want || got.UnusualEffect != (want != protocols.Write) {
				t.Errorf("%.200q is %v, want %v", text, got, want)
			}
		}
	}
}

func TestKnownPrefixes(t *testing.T) {
	d := Decoder{Prefixes: map[protocols.Endpoint][]string{{}: {"/apis/proxy.example.com/v1/clusters/a"}}}
	for path, want := range map[string]string{
		"/apis/proxy.example.com/v1/clusters/a/api/v1/secrets": "k8s list _/secrets (secret)",
		"/apis/proxy.example.com/v1/clusters/a/v1/x/version":   "k8s get /v1/x/version (unknown)",
		"/apis/proxy.example.com/v1/clusters/ab/api":           "k8s ? /apis/proxy.example.com/v1/clusters/ab/api (unknown)",
	} {
		if got := d.Decode(request("GET " + path))[0].String(); got != want {
			t.Errorf("%s is %s", path, got)
		}
	}
}

func TestAgreesWithTheServersOwnParser(t *testing.T) {
	factory := server.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	d, random := Decoder{Prefixes: map[protocols.Endpoint][]string{{}: {""}}}, rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string { all := strings.Split(choices, " "); return all[random.IntN(len(all))] }
	compared := 0
	for range 20_000 {
		path := pick("/api/v1 /apis/apps/v1 /apis/apps /api")
		for range random.IntN(7) {
			path += "/" + pick("namespaces namespaces watch proxy pods web status finalize scale api apis v1 a%2Fb")
		}
		method, query := pick("GET GET HEAD POST PUT PATCH DELETE"),
			pick(" watch=true watch=0 watch= watch=False&watch=1 fieldSelector=metadata.name%3D%3Dx fieldSelector=metadata.name!%3Dx")
		got, err := d.requestInfo(request(method + " " + path + "?" + query))
		u, _ := url.Parse(path + "?" + query)
		want, serverErr := factory.NewRequestInfo(&http.Request{Method: method, URL: u})
		if err != nil || serverErr != nil {
			continue
		}
		compared++
		if got.subresource == "proxy" {
			want.Verb = "proxy"
		}
		if got.resource != want.Resource || want.IsResourceRequest &&
			[5]string{
				got.verb, got.group, got.namespace, got.name, got.subresource,
			} != [5]string{want.Verb, want.APIGroup, want.Namespace, want.Name, want.Subresource} {
			t.Fatalf("%s %s:\n got %+v\nwant %+v", method, u, got, want)
		}
	}
	if compared < 15_000 {
		t.Errorf("only %d requests were compared", compared)
	}
}

func TestEveryOperationOfTheSpecification(t *testing.T) {
	rows, namespaced := testdeps.Rows(t, "k8s-operations.tsv"), map[string]bool{}
	decode := func(row map[string]string) (*requestInfo, []protocols.Action) {
		r := request(row["method"] + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(row["path"], "x"))
		at, _ := Decoder{}.requestInfo(r)
		return at, Decoder{}.Decode(r)
	}
	for _, row := range rows {
		if at, _ := decode(row); strings.Contains(row["path"], "{namespace}") {
			namespaced[at.groupResource()] = true
		}
	}
	for _, row := range rows {
		at, actions := decode(row)
		want := slices.Contains([]string{"", "get", "list", "watch", "watchlist"}, row["action"]) ||
			strings.HasPrefix(row["kind"], "SelfSubject")
		if slices.Contains([]string{"Secret", "CertificateSigningRequest", "PodCertificateRequest"}, row["kind"]) {
			want = false
		}
		if testreq.OnlyReads(actions) != want {
			t.Errorf("%s %s is %v", row["method"], row["path"], actions)
		}
		if row["action"] == "list" && at.namespace == "" && at.spansNamespaces() != namespaced[at.groupResource()] {
			t.Errorf("the scope of %s is wrong", at.groupResource())
		}
	}
}

func TestRefusalIsAStatus(t *testing.T) {
	var status metav1.Status
	_, body := Decoder{}.Refuse(nil, protocols.Refusal{Status: http.StatusForbidden, Message: `no "x"`}, http.Header{})
	err := json.Unmarshal(body, &status)
	if err != nil || status.Kind != "Status" || status.Reason != metav1.StatusReasonForbidden || status.Code != 403 ||
		status.Message != `no "x"` {
		t.Errorf("got %+v, %v", status, err)
	}
}

func FuzzDecode(f *testing.F) {
	testreq.Fuzz(f, Decoder{}, cases, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		mayRead := r.IsGetOrHead() || actions[0].Discovery || len(r.Query)+len(r.Body) > len("dryRun")
		if actions[0].Effect == protocols.Read && !mayRead {
			t.Errorf("got %v", actions)
		}
	})
}
