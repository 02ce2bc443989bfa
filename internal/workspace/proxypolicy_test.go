package workspace

import (
	"os"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/policy"
	"verbot/protocols"
)

func TestOneContextCannotWaiveAnothersCertificateCheck(t *testing.T) {
	dir := t.TempDir()
	err := os.WriteFile(dir+"/kubeconfig", []byte(`clusters:
- {name: strict, cluster: {server: "https://k8s.test"}}
- {name: lax, cluster: {server: "https://k8s.test", insecure-skip-tls-verify: true}}
contexts:
- {name: strict, context: {cluster: strict}}
- {name: lax, context: {cluster: lax}}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", dir+"/kubeconfig")
	const strict, lax = "credential a kubeconfig context=strict\n", "credential b kubeconfig context=lax\n"
	for text, want := range map[string]bool{lax: true, strict + lax: false, lax + strict: false} {
		p, err := policy.Loader{Protocols: builtin.Protocols, Text: text, Dirs: home.Dirs{Config: dir, State: dir}}.Load()
		if err != nil {
			t.Fatal(err)
		}
		if got := proxyPolicy(p).Trust[protocols.Endpoint{Host: "k8s.test", Port: 443}].Insecure; got != want {
			t.Errorf("%q: unverified is %t", text, got)
		}
	}
}
