package kubeconfig

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/swap"
	"verbot/swap/source"
)

func (c *Context) hasCertificate() bool {
	return c.user.ClientCertificate != "" || len(c.user.ClientCertificateData) > 0
}

// UsesExecPlugin reports whether logging in runs a program, which may be slow or open a browser.
func (c *Context) UsesExecPlugin() bool {
	return c.user.Exec != nil && c.user.Token == "" && c.user.TokenFile == "" && !c.hasCertificate() // as in client-go
}

// Read logs in. It takes a new token or certificate from the kubeconfig as it is now, provided that nothing else
// in the context has changed: a secret for another server must not go to this one.
func (c *Context) Read(ctx context.Context) (v swap.Value, err error) {
	reloaded, loadErr := loadContext(c.Files, c.Name)
	if loadErr == nil && reloaded.Summary() == c.Summary() {
		reloaded.Runner, reloaded.Unconfined = c.Runner, c.Unconfined
		c = reloaded
	}
	u := c.user
	switch {
	case c.UsesExecPlugin():
		return c.runPlugin(ctx)
	case u.TokenFile != "":
		v, err = (source.File{Path: u.TokenFile, Host: c.Runner}).Read(ctx)
		if err != nil && u.Token != "" {
			v = swap.Value{Secret: swap.NewSecret(u.Token)}
			err = nil
		}
		v.Expires = time.Now().Add(time.Minute) // as in client-go, since such a file is rotated
	case u.AuthProvider != nil:
		v.Secret = swap.NewSecret(u.AuthProvider.Config["id-token"])
	default:
		v.Secret = swap.NewSecret(strings.TrimSpace(u.Token))
	}
	if err != nil || !c.hasCertificate() {
		return v, err
	}
	chain, chainErr := c.inlineOrFile(c.user.ClientCertificateData, c.user.ClientCertificate)
	key, keyErr := c.inlineOrFile(c.user.ClientKeyData, c.user.ClientKey)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return v, err
	}
	return withCertificate(v, chain, key)
}

// inlineOrFile returns data that the kubeconfig holds inline, or else the content of the file that it names.
func (c *Context) inlineOrFile(data []byte, path string) ([]byte, error) {
	switch {
	case len(data) > 0 || path == "":
		return data, nil
	case hostpath.Escapes(path, c.Runner.Avoid...):
		return nil, fmt.Errorf("%s passes a link that a guest could have made; name the file that it leads to", path)
	}
	return readText(path)
}

func withCertificate(v swap.Value, chain, key []byte) (swap.Value, error) {
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return v, fmt.Errorf("the client certificate cannot be used: %w", err)
	}
	v.Certificate = &certificate
	if v.Expires.IsZero() {
		v.Expires = certificate.Leaf.NotAfter
	}
	return v, nil
}

// runPlugin speaks the ExecCredential protocol. client-go's own runner would start the plugin in the project,
// with the user's whole PATH.
func (c *Context) runPlugin(ctx context.Context) (swap.Value, error) {
	plugin := c.user.Exec
	if filepath.IsAbs(plugin.Command) && !c.Unconfined && hostpath.Through(plugin.Command, c.Runner.Avoid...) {
		return swap.Value{}, fmt.Errorf("the plugin %s is where a guest can write; move it out of the project", plugin.Command)
	}
	request := authentication.ExecCredential{TypeMeta: metav1.TypeMeta{Kind: "ExecCredential", APIVersion: plugin.APIVersion}}
	if plugin.ProvideClusterInfo {
		request.Spec.Cluster = &authentication.Cluster{
			Server: c.Cluster.Server, TLSServerName: c.Cluster.TLSServerName, InsecureSkipTLSVerify: c.Cluster.InsecureSkipTLSVerify,
			CertificateAuthorityData: c.Cluster.CertificateAuthorityData, ProxyURL: c.Cluster.ProxyURL,
		}
		if extension, ok := c.Cluster.Extensions["client.authentication.k8s.io/exec"].(*runtime.Unknown); ok {
			request.Spec.Cluster.Config.Raw = extension.Raw
		}
	}
	info, err := json.Marshal(request)
	if err != nil {
		return swap.Value{}, err
	}
	env := []string{"KUBERNETES_EXEC_INFO=" + string(info)}
	for _, variable := range plugin.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	out, err := c.Runner.Output(ctx, env, plugin.Command, plugin.Args...)
	if errors.Is(err, exec.ErrNotFound) {
		return swap.Value{}, fmt.Errorf("the plugin %s is not installed. %s",
			plugin.Command, strings.Join(strings.Fields(plugin.InstallHint), " "))
	} else if err != nil {
		return swap.Value{}, fmt.Errorf("the plugin %s: %w", plugin.Command, err)
	}
	var response authentication.ExecCredential
	err = json.Unmarshal(out, &response)
	if err != nil || response.Status == nil || response.Status.Token+response.Status.ClientKeyData == "" {
		return swap.Value{}, errors.New("the plugin printed no ExecCredential with a token or a certificate")
	}
	status := response.Status
	v := swap.Value{Secret: swap.NewSecret(status.Token)}
	if status.ExpirationTimestamp != nil {
		v.Expires = status.ExpirationTimestamp.Time
	}
	if status.ClientKeyData == "" {
		return v, nil
	}
	return withCertificate(v, []byte(status.ClientCertificateData), []byte(status.ClientKeyData))
}

func (c *Context) Advice() string {
	return "on the host, run kubectl" + c.kubectlFlags + " --context " + text.ShellQuote(c.Name) + " auth whoami"
}

func (c *Context) String() string {
	return fmt.Sprintf("kubeconfig:%q %x", c.Files, sha256.Sum256([]byte(c.Summary())))
}
