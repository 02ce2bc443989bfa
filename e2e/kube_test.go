//go:build linux

package e2e

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"verbot/internal/testutil/testca"
	"verbot/internal/trace"
)

// kube starts etcd and kube-apiserver at $KUBE_URL, with an audit log. The script's own kubectl is the user admin.
// $WORK/kube has token.yaml and cert.yaml, kubeconfigs of the user agent. A gateway serves the cluster below
// a path at $KUBE_PREFIXED, and a stand-in for a kubelet listens on $KUBELET_PORT.
func kube(ts *testscript.TestScript, _ bool, _ []string) {
	d, port, etcd, peer := newDaemon(ts, "kube"), nextPort(), "http://127.0.0.1:"+nextPort(), "http://127.0.0.1:"+nextPort()
	server := "https://127.0.0.1:" + port
	certificate, key := testca.PEM(testca.Client("agent", "system:masters"))
	d.write("client.crt", string(certificate))
	d.write("client.key", string(key))
	d.write("tokens.csv", realToken+",agent,1,system:masters\nadmin-token,admin,2,system:masters\n")
	d.write("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\n"+
		"rules: [{level: Metadata, users: [agent], omitStages: [RequestReceived]}]")
	d.start(nil, "etcd", "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	d.await("etcd", etcd+"/health", "")
	d.start(nil, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", port,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/24",
		"--tls-cert-file", "public.crt", "--tls-private-key-file", "private.key", "--client-ca-file", "client.crt", "--token-auth-file",
		"tokens.csv",
		"--authorization-mode", "RBAC", "--disable-admission-plugins", "ServiceAccount", "--service-account-issuer", server,
		"--service-account-key-file", "private.key", "--service-account-signing-key-file", "private.key",
		"--audit-policy-file", "audit.yaml", "--audit-log-path", "audit.log")
	d.await("kube-apiserver", server+"/readyz", "admin-token")
	d.await("kube-apiserver", server+"/api/v1/namespaces/default", "admin-token")

	for name, user := range map[string]string{
		"admin": "token: admin-token", "token": "token: " + realToken,
		"cert": "client-certificate: client.crt, client-key-data: " + base64.StdEncoding.EncodeToString(key),
	} {
		d.write(name+".yaml",
			fmt.Sprintf("current-context: lab\nclusters: [{name: lab, cluster: {server: %q, certificate-authority: public.crt}}]\n"+
				"contexts: [{name: lab, context: {cluster: lab, user: lab, namespace: dev}}]\n"+
				"users: [{name: lab, user: {%s}}]\n", server, user))
	}
	target, _ := url.Parse(server)
	gateway := httputil.NewSingleHostReverseProxy(target)
	gateway.Transport = d.client.Transport
	ts.Setenv("KUBE_PREFIXED", d.serve(http.StripPrefix("/k8s/clusters/c-1", gateway)).URL+"/k8s/clusters/c-1")
	ts.Setenv("KUBELET_PORT", strconv.Itoa(d.serve(kubelet(d.dir+"/kubelet.log")).Listener.Addr().(*net.TCPAddr).Port))
	ts.Setenv("KUBE_URL", server)
	ts.Setenv("KUBECONFIG", d.dir+"/admin.yaml")
}

func (d *daemon) serve(h http.Handler) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.TLS, s.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{d.cert}}, log.New(io.Discard, "", 0)
	s.StartTLS()
	d.ts.Defer(func() { s.CloseClientConnections(); s.Close() })
	return s
}

// kubelet serves logs, and streams in which each line comes back in capitals. It notes each request.
func kubelet(logPath string) http.HandlerFunc {
	appendLine(logPath, "")
	return func(w http.ResponseWriter, r *http.Request) {
		appendLine(logPath, r.URL.Path)
		if strings.HasPrefix(r.URL.Path, "/containerLogs/") {
			fmt.Fprintln(w, "first line")
			w.(http.Flusher).Flush()
			if r.URL.Query().Get("follow") != "" {
				<-r.Context().Done()
				appendLine(logPath, "follower left")
			}
			return
		}
		if _, err := httpstream.Handshake(r, w, []string{"v4.channel.k8s.io", "portforward.k8s.io"}); err != nil {
			return
		}
		opened := make(chan httpstream.Stream, 8)
		conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
			go func() { <-replied; opened <- s }()
			return nil
		})
		defer conn.Close()
		streams := map[string]httpstream.Stream{}
		for len(streams) < 4 && (streams["error"] == nil || streams["data"] == nil) { // error, and data or the three of stdio
			select {
			case s := <-opened:
				streams[s.Headers().Get("streamType")] = s
			case <-conn.CloseChan():
				return
			}
		}
		out := cmp.Or(streams["data"], streams["stdout"])
		line, _ := bufio.NewReader(cmp.Or(streams["data"], streams["stdin"])).ReadString('\n')
		io.WriteString(out, strings.ToUpper(line))
		out.Close()
		if streams["data"] == nil {
			io.WriteString(streams["error"], `{"status":"Success"}`)
		}
		streams["error"].Close()
		if stderr := streams["stderr"]; stderr != nil {
			stderr.Close()
		}
		<-conn.CloseChan()
	}
}

// audit TRACE compares what verbot made of each request that it passed with what the API server did, and prints the count.
func audit(ts *testscript.TestScript, _ bool, args []string) {
	var ours, theirs []string
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		var r trace.Record
		ts.Check(json.Unmarshal([]byte(line), &r))
		if r.Kind == trace.Request && r.Verdict == "allow" && r.Status != http.StatusBadGateway {
			ours = append(ours, fmt.Sprint(r.Path, " ", r.Actions[0].Verb, " ", r.Actions[0].Resource))
		}
	}
	slices.Sort(ours)
	for deadline := time.Now().Add(30 * time.Second); !slices.Equal(ours, theirs); time.Sleep(100 * time.Millisecond) {
		theirs = audited(ts)
		if time.Now().After(deadline) {
			only := func(a, b []string) string {
				return strings.Join(slices.DeleteFunc(slices.Clone(a), func(s string) bool { return slices.Contains(b, s) }), "\n")
			}
			ts.Fatalf("%d against %d. Only in the trace:\n%s\nOnly in the audit log:\n%s",
				len(ours), len(theirs), only(ours, theirs), only(theirs, ours))
		}
	}
	fmt.Fprintln(ts.Stdout(), len(ours), "requests agree")
}

func audited(ts *testscript.TestScript) (requests []string) {
	seen := map[string]bool{}
	for line := range strings.Lines(ts.ReadFile(ts.Getenv("WORK") + "/kube/audit.log")) {
		var e struct {
			AuditID, Verb, RequestURI string
			ObjectRef                 *struct{ Namespace, Resource, APIGroup, Name, Subresource string }
		}
		if json.Unmarshal([]byte(line), &e) != nil || seen[e.AuditID] {
			continue
		}
		path, _, _ := strings.Cut(e.RequestURI, "?")
		resource := path
		if o := e.ObjectRef; o != nil {
			parts := []string{cmp.Or(o.Namespace, "_"), strings.TrimSuffix(o.Resource+"."+o.APIGroup, "."), o.Name, o.Subresource}
			resource = strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "/")
			if slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, o.Subresource) {
				e.Verb = o.Subresource // the server has get or create, by the method
			}
		}
		seen[e.AuditID], requests = true, append(requests, fmt.Sprint(path, " ", e.Verb, " ", resource))
	}
	slices.Sort(requests)
	return requests
}
