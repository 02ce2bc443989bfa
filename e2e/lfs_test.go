package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["lfsforge"] = lfsForge }

// lfsForge serves the batch API of Git LFS at git.example.test, as GitHub does: each transfer goes to a bucket, with headers
// that the forge has signed. Its arguments are the forge's key id and secret key. It writes $WORK/forge.rules.
func lfsForge(ts *testscript.TestScript, _ bool, args []string) {
	keys := aws.Credentials{AccessKeyID: args[0], SecretAccessKey: args[1]}
	d := newDaemon(ts, "forge")
	server := d.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch struct {
			Operation string
			Objects   []map[string]any
		}
		if !strings.HasSuffix(r.URL.Path, "/objects/batch") || json.NewDecoder(r.Body).Decode(&batch) != nil {
			http.NotFound(w, r)
			return
		}
		for _, object := range batch.Objects {
			oid, _ := object["oid"].(string)
			method := map[string]string{"upload": http.MethodPut, "download": http.MethodGet}[batch.Operation]
			object["authenticated"] = true
			object["actions"] = map[string]any{batch.Operation: signedTransfer(r, keys, method, "https://s3.example.test/lfs/"+oid)}
		}
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		json.NewEncoder(w).Encode(map[string]any{"objects": batch.Objects})
	}))
	d.write("../forge.rules", "set upstream-ca forge/public.crt\nroute git.example.test "+server.Listener.Addr().String()+"\n")
}

func signedTransfer(r *http.Request, keys aws.Credentials, method, href string) map[string]any {
	const payload = "UNSIGNED-PAYLOAD"
	transfer, _ := http.NewRequest(method, href, nil)
	transfer.Header.Set("X-Amz-Content-Sha256", payload)
	v4.NewSigner().SignHTTP(r.Context(), keys, transfer, payload, "s3", "us-east-1", time.Now())
	header := map[string]string{}
	for name := range transfer.Header {
		header[strings.ToLower(name)] = transfer.Header.Get(name)
	}
	return map[string]any{"href": href, "header": header}
}
