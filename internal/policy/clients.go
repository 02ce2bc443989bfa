package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"verbot/internal/awsprofile"
	"verbot/internal/kubeconfig"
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
