package policy

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"verbot/aws"
	"verbot/aws/awsprofile"
	"verbot/k8s/kubeconfig"
	"verbot/protocols"
	"verbot/swap"
)

// kubeconfigCredential completes a credential from the user's kubeconfig. It leaves it with no source if it is absent.
func (p *parser) kubeconfigCredential(c *draft, at position) *Problem {
	context, err := kubeconfig.Load(c.file, c.context)
	if err != nil { // or a guest could create the file, and name a plugin in it
		files := slices.DeleteFunc(kubeconfig.Files(c.file), func(path string) bool { return path == os.DevNull })
		p.policy.SecretFiles = append(p.policy.SecretFiles, files...)
	}
	switch {
	case c.Optional && (errors.Is(err, kubeconfig.ErrNone) || errors.Is(err, swap.ErrAbsent)):
		return nil
	case c.Optional && err != nil, errors.Is(err, kubeconfig.ErrNone):
		p.warn(problem(at, "credential %s is left out, since %v", c.Name, err))
		return nil
	case err != nil:
		return problem(at, "credential %s: %v", c.Name, err)
	}
	// The guest names a cluster by its address alone, and behind two proxies one address may be two clusters.
	for _, other := range p.policy.Clusters() {
		if other.At.Canonical() == context.At.Canonical() && other.Proxy() != context.Proxy() {
			return problem(at, "contexts %s and %s reach %s by different proxy-urls; use them in separate policies", other.Name, context.Name, context.At)
		}
	}
	context.Host, context.Unconfined = p.policy.host, p.NoGuest
	host, _ := swap.ParseHost(context.At.String()) // it has been parsed before
	c.Source, c.Hosts, c.Prefix, c.Identity = context, []swap.Host{host}, context.Server.Path, context.Identity()
	c.Lazy = c.Lazy || context.HasPlugin()
	c.found = fmt.Sprintf("context %s, at %s", context.Name, context.Server)
	if proxy := context.Proxy(); proxy != "" {
		c.found += ", through " + proxy
	}

	p.policy.SecretFiles = append(p.policy.SecretFiles, context.SecretFiles()...)
	for _, path := range context.Files {
		p.pinSummary(path, context.Summary())
	}
	if context.Cluster.InsecureSkipTLSVerify {
		p.warn(problem(at, "context %s has insecure-skip-tls-verify, so its credential goes to whoever answers at %s", context.Name, context.At))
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

// awsDecoder returns the decoder, with what the aws credentials tell of their hosts.
func (p *Policy) awsDecoder() aws.Decoder {
	credentials := slices.DeleteFunc(slices.Clone(p.Credentials), func(c swap.Credential) bool { return c.Kind != swap.AWS })
	d := aws.Decoder{SwapsKeys: func(to protocols.Endpoint) bool {
		return slices.ContainsFunc(credentials, func(c swap.Credential) bool { return c.IsFor(to) })
	}}
	for _, c := range credentials {
		for _, host := range c.Hosts {
			if at, err := protocols.ParseEndpoint(host.String(), 443); err == nil { // a wildcard is no endpoint
				d.Servers.Named = append(d.Servers.Named, at.Host)
			}
		}
		if profile, ok := c.Source.(*awsprofile.Profile); ok {
			for _, address := range profile.Endpoints {
				at, _ := endpointOf(address) // awsCredential has dropped the others
				d.Servers.Endpoints = append(d.Servers.Endpoints, at.Host)
			}
		}
	}
	return d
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

// Clusters returns the contexts of the kubeconfig credentials.
func (p *Policy) Clusters() (contexts []*kubeconfig.Context) {
	for _, c := range p.Credentials {
		if context, ok := c.Source.(*kubeconfig.Context); ok {
			contexts = append(contexts, context)
		}
	}
	return contexts
}
