package proxy

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/protocols"
)

// Each policy has its rules between semicolons, and each request is "METHOD URL [HEADER:VALUE] [BODY]".
// A verdict is followed by the line that gives it.
func TestRulesMeetDecodedActions(t *testing.T) {
	const (
		ns     = "https://k/api/v1/namespaces/"
		dynamo = "POST https://dynamodb.us-east-1.amazonaws.com/ X-Amz-Target:DynamoDB_20120810."
		bucket = "https://b.s3.amazonaws.com/"
		eks    = "https://abc.gr7.us-east-1.eks.amazonaws.com/api/v1/pods"
	)
	for rules, requests := range map[string]map[string]string{
		"deny k8s k on prod/**; allow k8s k": {
			"GET https://k/api/v1/pods": "deny 1", "GET https://k/api/v1/nodes": "allow 2", "GET " + ns + "dev/pods": "allow 2",
			"DELETE " + ns + "prod": "deny 1", "GET " + ns + "dev/../prod/pods": "deny 1", "GET https://k/apis": "allow 2",
			"DELETE https://k/apis/apiextensions.k8s.io/v1/customresourcedefinitions/w.example.com": "deny 1",
			"GET " + ns + "dev/pods Impersonate-User:root":                                          "deny 2",
		},
		"deny k8s k on */deployments/db; deny k8s k delete; allow k8s k": {
			"GET https://k/apis/apps/v1/namespaces/a/deployments":          "deny 1",
			"PUT https://k/apis/apps/v1/namespaces/a/deployments/db/scale": "deny 1",
			"GET https://k/apis/apps/v1/namespaces/a/deployments/web":      "allow 3", "DELETE " + ns + "a/pods": "deny 2",
			"POST " + ns + "a/pods/p/eviction": "deny 2",
		},
		"deny k8s k get,create on dev/configmaps/private; deny k8s k on test/*; deny k8s k on prod/widgets/**; allow k8s k": {
			"GET " + ns + "dev/configmaps": "deny 1",
			"PATCH " + ns + "dev/configmaps/private Content-Type:application/apply-patch+yaml {}": "deny 1",
			"DELETE " + ns + "test/pods/p": "deny 2", "DELETE " + ns + "dev/pods/p": "allow 4",
		},
		"deny k8s k on prod/widgets/**; allow k8s k": {
			"DELETE https://k/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com": "deny 1",
		},
		"allow k8s k get,list,create,delete on dev/**": {
			`POST ` + ns + ` {"metadata":{"name":"dev"}}`: "allow 1",
			"GET https://k/version":                       "allow 1", "GET https://k/api/v1/pods": "deny default",
			"GET " + ns + "dev/secrets/db": "deny 1",
			"DELETE " + ns + "dev/pods/p":  "allow 1", "DELETE " + ns + "dev/pods": "deny 1",
			"POST " + ns + "dev/pods/p/eviction": "deny 1",
			"POST " + ns + "dev/pods/p/exec":     "deny 1",
		},
		"allow k8s k read-only on prod/**; allow k8s k impersonate on _/users/viewer; allow k8s k": {
			"GET https://k/api/v1/pods": "allow 3", "GET https://k/api/v1/secrets": "deny 1",
			"GET " + ns + "dev/pods Impersonate-User:viewer": "allow 3", "GET " + ns + "dev/pods Impersonate-User:root": "deny 3",
		},
		"deny k8s k secret; default allow": {
			"GET " + ns + "a/secrets": "deny 1", "DELETE " + ns + "a/pods/p": "allow 2", "GET https://k/api Impersonate-Group:x": "deny 1",
		},
		"allow web k on /metrics; deny web k on /api/v1/nodes/**; allow k8s k read-only; allow web k": {
			"POST https://k/metrics": "allow 1", "GET https://k/api/v1/nodes/n": "deny 2", "DELETE " + ns + "a/pods/p": "deny 3",
			"GET " + ns + "a/pods": "allow 3",
		},
		"use aws; allow k8s eks.amazonaws.com read-only": {"GET " + eks: "allow 2", "DELETE " + eks: "deny 2"},
		"deny git g push on **:refs/heads/main; allow git g create,update on acme/*:refs/heads/agent/**; " +
			"allow git g read-only; allow web g": {
			"GET https://g/acme/app/info/refs?service=git-receive-pack":  "allow 2",
			"GET https://g/other/app/info/refs?service=git-receive-pack": "deny 3",
			"GET https://g/acme/app/info/refs?service=git-upload-pack":   "allow 3", "POST https://g/acme/app/issues": "allow 4",
		},
		"ask git g force-push; deny git g on acme/secret; allow git g on acme/*": {
			"GET https://g/acme/app/info/refs?service=git-receive-pack":            "allow 3",
			"GET https://g/Acme/Secret.wiki.git/info/refs?service=git-upload-pack": "deny 2",
		},
		"deny forge g write,destructive on **:refs/heads/main; deny forge g on acme/secret; allow forge g block-destructive on acme/**": {
			"POST https://g/api/v1/repos/acme/app/issues": "allow 3", "POST https://g/api/v1/repos/acme/app/pulls/1/merge": "deny 1",
			"GET https://g/api/v4/projects/7": "deny 2", "GET https://g/api/v1/repos/ACME/secret": "deny 2",
			"GET https://g/api/v1/version": "allow 3",
		},
		"deny forge api.github.com write,destructive on **:refs/heads/main; use github block-destructive": {
			`POST https://api.github.com/graphql {"query":"mutation{createPullRequest}"}`: "allow 2",
			`POST https://api.github.com/graphql {"query":"mutation{mergePullRequest}"}`:  "deny 1",
			`POST https://api.github.com/graphql {"query":"mutation{updateRef}"}`:         "deny 1",
			`PUT https://api.github.com/repositories/7/contents/a {"branch":"dev"}`:       "allow 2",
			`PUT https://api.github.com/repositories/7/contents/a {"branch":"main"}`:      "deny 1",
		},
		"allow packages g read-only; deny git g delete; allow forge g block-destructive; default allow": {
			"POST https://g/api/v1/repos/acme/app/issues": "allow 3", "PUT https://g/libs/git-upload-pack": "deny 2",
			"POST https://g/a/git-upload-pack": "deny 1",
		},
		"deny oci r on team/*:prod; allow oci r on team/**": {
			"DELETE https://r/v2/team/app/manifests/sha256:" + strings.Repeat("0", 64): "deny 1",
			"POST https://r/v2/team/app/blobs/uploads/":                                "allow 2",
			"POST https://r/v2/team/app/blobs/uploads/?mount=sha256:0&from=other/app":  "deny default",
		},
		"use aws; default allow": {"GET " + eks: "deny 1"},
		"deny aws amazonaws.com on */payroll/**; deny aws amazonaws.com dynamodb:DeleteItem; allow aws amazonaws.com": {
			dynamo + "ListTables": "allow 3", dynamo + `Scan {"TableName":"arn:aws:dynamodb:us-east-1:1:table/payroll"}`: "deny 1",
			dynamo + `Scan {"TableName":"orders","TableName":"payroll"}`:                             "deny 1",
			dynamo + `RestoreTableToPointInTime {"SourceTableName":"payroll","TargetTableName":"x"}`: "deny 1",
			dynamo + `BatchGetItem {"RequestItems":{"orders":{},"payroll":{}}}`:                      "deny 1",
			dynamo + `BatchWriteItem {"RequestItems":{"orders":[{"DeleteRequest":{}}]}}`:             "deny 2",
			"PUT " + bucket + "k X-Amz-Copy-Source://x/payroll/k":                                    "deny 1",
			"PUT " + bucket + "k X-Amz-Copy-Source:x:/payroll/k":                                     "deny 1",
			"PUT " + bucket + "k?legal-hold X-Amz-Copy-Source:payroll/k":                             "deny 1",
			"PUT " + bucket + "k X-Amz-Copy-Source:payroll/k":                                        "deny 1",
		},
		"allow aws amazonaws.com read-only,s3:PutObject,dynamodb:BatchWriteItem": {
			"POST " + bucket + "k?uploads": "allow 1", "PUT " + bucket + "k?acl": "deny 1", "DELETE " + bucket + "k": "deny 1",
			dynamo + `BatchWriteItem {"RequestItems":{"t":[{"PutRequest":{}}]}}`:    "allow 1",
			dynamo + `BatchWriteItem {"RequestItems":{"t":[{"DeleteRequest":{}}]}}`: "deny 1",
		},
		"deny aws amazonaws.com on */b/docs/hr/**; allow aws amazonaws.com read-only on */b/docs/**": {
			"GET " + bucket + "?prefix=docs/eng/": "allow 2", "GET " + bucket + "?prefix=docs/h": "deny 1",
			"GET " + bucket + "?prefix=docs-old": "deny default",
			"GET " + bucket + "docs/eng/../hr/x": "deny 1", "GET " + bucket + "docs//hr/x": "deny 1",
		},
		"deny k8s 127.0.0.1:6443 secret; allow web alias; route alias 127.0.0.1:6443": {"GET https://alias/api/v1/secrets": "deny 1"},
	} {
		policy := newLab(t, strings.ReplaceAll(rules, "; ", "\n"), nil).proxy.current.Load()
		for text, want := range requests {
			words := strings.Fields(text)
			r := &protocols.Request{
				Method: words[0], To: protocols.Endpoint{Host: must(url.Parse(words[1])).Host, Port: 443}, Header: http.Header{},
			}
			r.Path, r.Query = protocols.SplitTarget(words[1])
			for _, word := range words[2:] {
				if name, value, _ := strings.Cut(word, ":"); word[0] == '{' {
					r.Body = []byte(word)
				} else {
					r.Header.Add(name, value)
				}
			}
			j := policy.Decide(r)
			got := fmt.Sprint(j.Verdict, " ", strings.TrimPrefix(judge.SourceOf(j.Decision), "p.rules:"))
			if got != want {
				t.Errorf("%s\n\t%s %v: got %s, want %s", rules, text, j.Actions, got, want)
			}
			// The rule that a refusal suggests is valid, and gets the request past that action.
			suggested := policy.Offers.For(offer.Refusal{To: r.To, Request: r, Actions: j.Actions}).Line
			if j.Verdict == 0 && suggested != "" {
				after := newLab(t, suggested+"\n"+strings.ReplaceAll(rules, ";", "\n"), nil).proxy.current.Load().Decide(r)
				if after.Verdict == 0 && cmp.Or(after.Action, j.Action).String() == j.Action.String() {
					t.Errorf("%s does not allow %v", suggested, j.Action)
				}
			}
		}
	}
}

const podsURL = "https://k8s.example.test/api/v1/namespaces/dev/pods"

func TestADecoderSeesWhatTheServerWill(t *testing.T) {
	bothVersions(t, "allow k8s k8s.example.test read-only", nil, func(t *testing.T, l *lab) {
		// A body that decides is read to its end, however late and however it is framed.
		late := io.MultiReader(strings.NewReader(`{"dryRun":["All"],`+strings.Repeat(" ", 2*maxHead)), strings.NewReader(`"dryRun":[]}`))
		l.wantRefused(l.do("DELETE", podsURL+"/web?dryRun=All", late), "p.rules:1", `"reason":"Forbidden"`)
		l.wantRefused(l.do("POST", podsURL, strings.NewReader(strings.Repeat(" ", maxBody+1))), byLimit, "limit of 32 MiB")
	})
	// This header would be taken off on the way, and the server would read the body as JSON.
	l := newLab(t, "allow k8s k8s.example.test read-only", nil)
	l.useHTTP1()
	l.wantRefused(l.do("DELETE", podsURL+"/web", strings.NewReader("dryRun: [All]"), "Content-Type: application/yaml",
		"Connection: Content-Type"), "p.rules:1", "(destructive)")
}

func TestAReloadDecodesOpenStreamsAgain(t *testing.T) {
	l := newLab(t, "allow web k8s.example.test", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	resp := must(l.client.Do(l.request("GET", "https://k8s.example.test/api/v1/secrets?watch=true", nil)))
	l.proxy.SetPolicy(l.load("allow k8s k8s.example.test read-only"))
	if got := resultOf(resp, nil); got.err == nil {
		t.Errorf("the watch was not cut: %+v", got)
	}
}
