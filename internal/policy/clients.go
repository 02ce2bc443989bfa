package policy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"

	"verbot/internal/awsprofile"
	"verbot/internal/kubeconfig"
	"verbot/internal/protocols"
	"verbot/internal/protocols/aws"
	"verbot/internal/swap"
)

// kubeconfigCredential completes a credential from the user's kubeconfig. It leaves it with no source if it is absent.
func (p *parser) kubeconfigCredential(c *draft, at position) *Problem {
	context, err := kubeconfig.Load(c.file, c.context)
	switch {
	case c.Optional && (errors.Is(err, kubeconfig.ErrNone) || errors.Is(err, swap.ErrAbsent)):
		return nil
	case c.Optional && err != nil, errors.Is(err, kubeconfig.ErrNone):
		p.warn(problem(at, "credential %s is left out, since %v", c.Name, err))
		return nil
	case err != nil:
		return problem(at, "credential %s: %v", c.Name, err)
	}
	context.Host, context.Unconfined = p.policy.host, p.NoGuest
	host, _ := swap.ParseHost(context.At.String()) // it has been parsed before
	c.Source, c.Hosts, c.Prefix, c.Identity = context, []swap.Host{host}, context.Server.Path, context.Identity()
	c.Lazy = c.Lazy || context.HasPlugin()
	c.found = fmt.Sprintf("context %s, at %s", context.Name, context.Server)

	p.policy.SecretFiles = append(p.policy.SecretFiles, context.SecretFiles()...)
	for _, path := range context.Files {
		p.pinSummary(path, context.Summary())
	}
	if context.Cluster.InsecureSkipTLSVerify {
		p.warn(problem(at, "context %s has insecure-skip-tls-verify, so its credential goes to whoever answers at %s", context.Name, context.At))
	}
	if context.Cluster.ProxyURL != "" {
		p.warn(problem(at, "the proxy-url of context %s is not used; name it with set parent-proxy", context.Name))
	}
	return nil
}

func (p *parser) awsCredential(c *draft, at position) *Problem {
	if c.Hosts == nil {
		for _, domain := range aws.Domains() {
			host, _ := swap.ParseHost("*." + domain) // they are valid
			c.Hosts = append(c.Hosts, host)
		}
	}
	profile, err := awsprofile.Load(c.profile)
	if err != nil && (!c.Optional || !errors.Is(err, swap.ErrAbsent)) {
		p.warn(problem(at, "credential %s will not work: %v", c.Name, err))
	}
	profile.Host, profile.Transport = p.policy.host, p.policy.adjustTransport
	c.Source, c.Lazy = profile, c.Lazy || profile.MayPrompt()
	p.policy.SecretFiles = append(p.policy.SecretFiles, profile.SecretFiles()...)

	pinned := map[string]string{}
	for _, path := range profile.Files {
		if summary := awsprofile.Summary(path); p.pinSummary(path, summary) {
			pinned[path] = summary
		}
	}
	profile.Check = func() error {
		for path, summary := range pinned {
			if awsprofile.Summary(path) != summary {
				return fmt.Errorf("%s has changed, and a guest could have changed it; start verbot again", path)
			}
		}
		return nil
	}
	// The guest is pointed only at endpoints that may see its placeholders.
	for _, variable := range slices.Sorted(maps.Keys(profile.Endpoints)) {
		if to, ok := endpointOf(profile.Endpoints[variable]); !ok || !c.IsFor(to) {
			delete(profile.Endpoints, variable)
			if ok && !c.namesHosts {
				p.warn(problem(at, "your AWS settings name the endpoint %s, which credential %s is not for; add hosts=%[1]s", to, c.Name))
			}
		}
	}
	return nil
}

func endpointOf(address string) (protocols.Endpoint, bool) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return protocols.Endpoint{}, false
	}
	to, err := protocols.EndpointOf(u)
	return to, err == nil
}

// pinSummary has a client's settings pinned as a policy's file is, if a guest could write them: they can name
// a program to run, or a file to send. It reports whether that is so.
func (p *parser) pinSummary(path, summary string) bool {
	if p.NoGuest || !p.exposed(p.policy, file{path: path}) {
		return false
	}
	if i := slices.IndexFunc(p.policy.files, func(f file) bool { return f.path == path }); i < 0 {
		p.policy.files = append(p.policy.files, file{path, summary})
	} else if p.policy.files[i].content != summary {
		p.policy.files[i].content += summary
	}
	return true
}

// adjustTransport makes verbot's own requests for a credential follow the policy's routes, CAs and parent proxy.
func (p *Policy) adjustTransport(t *http.Transport) {
	if roots, err := x509.SystemCertPool(); err == nil && p.UpstreamCAs != nil {
		for _, ca := range p.UpstreamCAs {
			roots.AddCert(ca)
		}
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	route := func(address string, port uint16) (string, bool) {
		to, _ := protocols.ParseEndpoint(address, port) // what is no endpoint has no route
		for _, key := range []protocols.Endpoint{to.Canonical(), {Host: to.Canonical().Host}} {
			if target, ok := p.Routes[key]; ok {
				return target.String(), true
			}
		}
		return address, false
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		address, _ = route(address, 0)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		_, routed := route(r.URL.Host, 443)
		switch parent := p.ParentProxy.Reveal(); {
		case routed, parent == "off":
			return nil, nil
		case parent == "" || r.URL.Scheme != "https": // such as a container's credentials, which are never far
			return http.ProxyFromEnvironment(r)
		default:
			return url.Parse(parent)
		}
	}
}

// Clusters returns the contexts of the kubeconfig credentials.
func (p *Policy) Clusters() (contexts []*kubeconfig.Context) {
	for _, c := range p.Credentials {
		if context, ok := c.Source.(*kubeconfig.Context); ok {
			contexts = append(contexts, context)
		}
	}
	return contexts
}
