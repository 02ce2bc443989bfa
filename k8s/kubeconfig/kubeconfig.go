// Package kubeconfig reads one context of the user's kubeconfig on the host, as kubectl would, and writes the
// kubeconfig that a guest gets.
package kubeconfig

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap"
)

const maxFileSize = 32 << 20

// ErrNoKubeconfig says that the user has no kubeconfig at all.
var ErrNoKubeconfig = errors.New("there is no kubeconfig in $KUBECONFIG or ~/.kube/config")

// A Context is a cluster, and the way to log in to it. It is a swap.Source.
type Context struct {
	Name, Namespace string
	Server          *url.URL
	Endpoint        protocols.Endpoint
	CAs             []*x509.Certificate
	// Files are the kubeconfig files that it was looked for in.
	Files []string
	// Runner runs the exec plugin. Unconfined is set if no guest can write to the folders that it avoids.
	Runner     *hostcmd.Runner
	Unconfined bool

	Cluster      *api.Cluster
	user         *api.AuthInfo
	isCurrent    bool
	kubectlFlags string // the flags that point kubectl at the same file
}

// Files returns the files in which Load looks. An empty file means kubectl's own choice.
func Files(file string) []string {
	files := []string{file}
	if file == "" {
		files = clientcmd.NewDefaultClientConfigLoadingRules().Precedence
	}
	for i := range files {
		files[i], _ = filepath.Abs(cmp.Or(files[i], os.DevNull)) // if this fails, so does reading it
	}
	return files
}

// Load reads a context from Files(file). An empty name means the current context.
func Load(file, name string) (*Context, error) {
	files := Files(file)
	c, err := loadContext(files, name)
	hint, fatal := findPasteError(files)
	if hint != "" && err != nil {
		return nil, fmt.Errorf("%s; %s", text.Printable(err.Error()), hint) // not wrapped: such a file is not absent
	}
	if fatal {
		return nil, errors.New(hint)
	}
	if errors.Is(err, ErrNoKubeconfig) && file != "" {
		return nil, fmt.Errorf("%s is missing or empty: %w", file, swap.ErrAbsent)
	}
	if err == nil && file != "" {
		c.kubectlFlags = " --kubeconfig " + text.ShellQuote(filepath.Base(file))
	}
	return c, err
}

func readFiles(files []string) (*api.Config, error) {
	for _, path := range files {
		info, err := os.Stat(path)
		if err == nil && path != os.DevNull && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file", path)
		}
		if err == nil && info.Size() > maxFileSize {
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileSize>>20)
		}
	}
	config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: files}).Load()
	if err != nil {
		return nil, redactLoadError(err)
	}
	return config, nil
}

func loadContext(files []string, name string) (*Context, error) {
	config, err := readFiles(files)
	if err != nil {
		return nil, err
	}
	c := &Context{Name: cmp.Or(name, config.CurrentContext), Files: files}
	context := config.Contexts[c.Name]
	known := text.Truncate(strings.Join(slices.Sorted(maps.Keys(config.Contexts)), ", "), 300)
	switch {
	case api.IsConfigEmpty(config):
		return nil, ErrNoKubeconfig
	case c.Name == "":
		return nil, fmt.Errorf("the kubeconfig has no current context; name one with context=: %s", known)
	case context == nil:
		return nil, fmt.Errorf("the kubeconfig has no context %q; there are: %s", c.Name, known)
	case config.Clusters[context.Cluster] == nil:
		return nil, fmt.Errorf("context %q names the cluster %q, which the kubeconfig does not have", c.Name, context.Cluster)
	case context.AuthInfo != "" && config.AuthInfos[context.AuthInfo] == nil:
		return nil, fmt.Errorf("context %q names the user %q, whom the kubeconfig does not have", c.Name, context.AuthInfo)
	}
	c.Namespace = context.Namespace
	c.isCurrent = c.Name == config.CurrentContext
	c.Cluster = config.Clusters[context.Cluster]
	c.user = cmp.Or(config.AuthInfos[context.AuthInfo], &api.AuthInfo{})
	return c, errors.Join(c.readCluster(), c.checkProxy(), c.checkUser())
}

// redactLoadError explains why a kubeconfig could not be loaded. A parser's own message quotes the file, including secrets, so
// only the parts that are known to be safe are kept.
func redactLoadError(err error) error {
	find := func(pattern string) string { return regexp.MustCompile(pattern).FindString(err.Error()) }
	file := strings.TrimPrefix(find(`config file "[^"]*"`), "config file ")
	why := cmp.Or(find(`duplicate name "[^"]{0,100}"`), find(`permission denied|illegal base64 data`), "it is not a valid kubeconfig")
	if find(`no kind "`) != "" {
		why += `, which has "apiVersion: v1" and "kind: Config"`
	}
	if place := find(`yaml: line \d+|struct field [\w.-]+`); place != "" {
		why += " (" + place + ")"
	}
	return fmt.Errorf("%s cannot be read: %s", file, why)
}

func (c *Context) readCluster() (err error) {
	server := c.Cluster.Server
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	c.Server, err = url.Parse(strings.TrimRight(server, "/"))
	if err != nil || c.Server.User != nil {
		return fmt.Errorf("the server of context %q is not a plain URL", c.Name)
	}
	port := map[string]uint16{"http": 80, "https": 443}[c.Server.Scheme]
	c.Endpoint, err = protocols.ParseEndpoint(c.Server.Host, port)
	if err != nil || port == 0 {
		return fmt.Errorf("the server of context %q is not an http or https URL with a valid host", c.Name)
	}
	path := c.Cluster.CertificateAuthority
	if path != "" && len(c.Cluster.CertificateAuthorityData) == 0 {
		c.Cluster.CertificateAuthorityData, err = readText(path)
		if err != nil {
			return fmt.Errorf("the certificate authority of context %q cannot be read: %w", c.Name, err)
		}
	}
	if data := c.Cluster.CertificateAuthorityData; len(data) > 0 {
		c.CAs, err = cert.ParseCertsPEM(data)
		if err != nil {
			return fmt.Errorf("the certificate authority of context %q is not a PEM certificate", c.Name)
		}
	}
	return nil
}

func readText(path string) ([]byte, error) {
	content, err := home.ReadText(os.OpenFile, path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return []byte(content), nil
}

func (c *Context) checkUser() error {
	u := c.user
	switch {
	case text.ASCII(strings.TrimSpace(u.Token)) != strings.TrimSpace(u.Token):
		return fmt.Errorf("the token of context %q has characters that no token has", c.Name)
	case u.Username != "" && u.Token == "" && u.TokenFile == "" && !c.hasCertificate():
		return fmt.Errorf("context %q logs in with a password, which Kubernetes no longer takes; use a token, a certificate or a plugin",
			c.Name)
	case u.AuthProvider != nil && u.AuthProvider.Config["id-token"] == "":
		return fmt.Errorf("context %q uses the %s auth provider, which client-go no longer has; use its exec plugin",
			c.Name, u.AuthProvider.Name)
	}
	return nil
}

// ImpersonationHeaders returns the headers by which the context acts as another user.
func (c *Context) ImpersonationHeaders() http.Header {
	h := http.Header{}
	for name, values := range map[string][]string{
		"User": {c.user.Impersonate}, "Uid": {c.user.ImpersonateUID}, "Group": c.user.ImpersonateGroups,
	} {
		if strings.Join(values, "") != "" {
			h["Impersonate-"+name] = values
		}
	}
	for name, values := range c.user.ImpersonateUserExtra {
		h[http.CanonicalHeaderKey("Impersonate-Extra-"+url.QueryEscape(name))] = values
	}
	return h
}

// SecretFiles returns the files that hold its secrets.
func (c *Context) SecretFiles() []string {
	return slices.DeleteFunc(append(slices.Clone(c.Files), c.user.TokenFile, c.user.ClientKey), func(path string) bool {
		return path == "" || path == os.DevNull
	})
}

// Summary returns all that the context makes the host trust, read or run, and no secret.
func (c *Context) Summary() string {
	s := fmt.Sprintf("context %s\nserver %s\nauthority %x, name %q, unverified %t\nfiles %q\nacts as %q\n",
		c.Name, c.Server, sha256.Sum256(c.Cluster.CertificateAuthorityData), c.Cluster.TLSServerName, c.Cluster.InsecureSkipTLSVerify,
		[]string{c.user.TokenFile, c.user.ClientCertificate, c.user.ClientKey}, c.ImpersonationHeaders())
	if c.Cluster.ProxyURL != "" {
		s += fmt.Sprintf("proxy %s, with its login %x\n", c.Proxy(), sha256.Sum256([]byte(c.Cluster.ProxyURL)))
	}
	if plugin := c.user.Exec; plugin != nil {
		// Its arguments and variables may hold a secret.
		s += fmt.Sprintf("plugin %s, with arguments and variables %x\n",
			plugin.Command, sha256.Sum256(fmt.Appendf(nil, "%q %q", plugin.Args, plugin.Env)))
	}
	return s
}

// ContextNames returns the contexts of the kubeconfig that kubectl would choose, and the current one.
func ContextNames() (names []string, current string, err error) {
	files := Files("")
	config, err := readFiles(files)
	if err != nil {
		return nil, "", err
	}
	if len(config.Contexts) == 0 {
		if hint, _ := findPasteError(files); hint != "" {
			return nil, "", errors.New(hint)
		}
		return nil, "", ErrNoKubeconfig
	}
	return slices.Sorted(maps.Keys(config.Contexts)), config.CurrentContext, nil
}
