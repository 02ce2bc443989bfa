package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/internal/agent/agentlogin"
	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

const (
	oauthUsage = "credential NAME oauth token-url=https://HOST/PATH hosts=HOST"
	// loginTTL is how long a running workspace may miss that the user has signed in or out.
	loginTTL = 30 * time.Second
)

var tokenURLKeys = []string{"token-url", "endpoint", "url"}

// An oauthParser parses oauth credentials. The ones in presets are parsed last, since everything that the user has written
// takes precedence.
type oauthParser struct {
	*parser
	postponed []statement
	inPresets bool
}

func (p *oauthParser) kind() spec.CredentialKind {
	options := append([]string{"hosts", "agent", "from", "env", "header", "ask", "optional"}, tokenURLKeys...)
	return spec.CredentialKind{Name: "oauth", Kind: swap.OAuth, Options: options, Parse: p.parse}
}

func (p *oauthParser) parse(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
	name := s.Option("agent")
	agent := agentlogin.Named(strings.ToLower(name))
	if name != "" && agent == nil {
		return spec.ErrorAt("agent", "%q is not an agent whose login verbot can read%s", name, text.Expected(name, agentlogin.Names()...))
	}
	tokenURL, err := tokenURLOf(s, c, agent)
	if err != nil {
		return err
	}
	signIn := &swap.SignIn{TokenURL: tokenURL, Hint: "sign in from the workspace, at " + tokenURL.String()}
	ownFile := fmt.Sprintf("%s+%.8x", c.Name, sha256.Sum256([]byte(tokenURL.String())))
	own := oauth.NewStore(filepath.Join(cfg.Dirs.Workspaces(), cfg.Workspace)).InFile(ownFile)
	switch {
	case agent != nil && c.Source != nil:
		return errors.New("agent= and from= each say where the login is; drop one of them")
	case agent == nil && c.Hosts == nil:
		return fmt.Errorf("credential %s needs hosts=, the hosts that take its access token; write %s", c.Name, oauthUsage)
	case agent != nil:
		if c.Optional {
			signIn.Own = own.TokenStore()
			signIn.YieldsAt = p.policy.IsModelHost
		}
		p.useAgentLogin(s, c, signIn, agent)
	case c.Source != nil:
		if err := spec.CheckSingleSecret(s, c); err != nil {
			return err
		}
		if !spec.UseSourceVariable(s, c) {
			s.Warn(fmt.Errorf("the guest cannot use credential %s; add env=NAME for the placeholder of its refresh token", c.Name))
		}
		signIn.Shared = oauth.NewStore(cfg.Dirs.State).Seeded(tokenURL.String(), c.Source)
		signIn.Hint = c.Source.Advice()
		signIn.Seed, c.Source = c.Source, signIn
		return nil
	default:
		signIn.Own = own.TokenStore()
		c.Optional = true // nobody has signed in at first
	}
	c.Source = signIn
	if c.Env != "" {
		return s.Once("env=" + c.Env)
	}
	return nil
}

func tokenURLOf(s spec.Statement, c *swap.Credential, agent *agentlogin.Agent) (*url.URL, error) {
	given := slices.DeleteFunc(slices.Clone(tokenURLKeys), func(key string) bool { return s.Option(key) == "" })
	switch {
	case len(given) > 1:
		return nil, spec.ErrorAt(given[1], "token-url=, endpoint= and url= are the same option; give one")
	case len(given) == 0 && agent == nil:
		return nil, fmt.Errorf("credential %s needs token-url=, where its tokens are issued; write %s", c.Name, oauthUsage)
	case len(given) == 0:
		return url.Parse(agent.TokenURL)
	}
	to, ok := protocols.EndpointOfURL(s.Option(given[0]))
	u, _ := url.Parse(s.Option(given[0])) // ok says whether it is one
	if !ok || u.Fragment != "" || u.Scheme != "https" && (u.Scheme != "http" || !oauth.IsLoopback(to.Host)) {
		return nil, spec.ErrorAt(given[0], "the token endpoint is an https URL with no login in it, "+
			"such as https://auth.example.com/token; http is for localhost only")
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

// useAgentLogin makes a credential use the login that an agent has on the host.
func (p *oauthParser) useAgentLogin(s spec.Statement, c *swap.Credential, signIn *swap.SignIn, agent *agentlogin.Agent) {
	exists := p.hideLogin(agent)
	c.Covers, c.CoversText, c.TTL = agent.Covers, agent.CoversText, loginTTL
	signIn.Shared = agent.Store(oauth.NewStore(p.Dirs.State), p.policy.Host)
	signIn.Hint = fmt.Sprintf("on the host, run verbot login %s and start verbot again; an API key needs a credential line of its own",
		agent.Name)
	if p.inPresets && !p.NoGuest && p.guestCanWrite(p.policy, policyFile{path: agent.HostFile()}) {
		signIn.Shared = nil
		signIn.Hint = fmt.Sprintf("the login of %s is not used, since a guest could have put it in its folder; if it is yours, add: %s",
			agent.Name, subscriptionStatement(agent))
		if exists {
			s.Warn(errors.New(signIn.Hint))
		}
	}
	if c.Hosts != nil {
		return
	}
	var names []string
	for i, h := range agent.Hosts {
		host, _ := swap.ParseHost(h.Name) // they are valid
		why := p.conflictingAccount(h)
		switch {
		case why == "" || !p.inPresets:
			c.Hosts = append(c.Hosts, host)
			names = append(names, h.Name)
		case i == 0: // the token endpoint stays guarded
			signIn.Shared, signIn.Own = nil, nil
			signIn.Hint = why + "; to use a subscription too, add: " + subscriptionStatement(agent)
			s.Describe("not used: " + signIn.Hint)
			return
		}
	}
	s.Describe(fmt.Sprintf("tokens from %s, for %s", signIn.TokenURL, strings.Join(names, ",")))
}

func subscriptionStatement(agent *agentlogin.Agent) string {
	return fmt.Sprintf("credential %s-subscription oauth agent=%[1]s", agent.Name)
}

// conflictingAccount describes the statement by which the user has already chosen an account for a host, or returns "".
func (p *oauthParser) conflictingAccount(h agentlogin.Host) string {
	to, _ := protocols.EndpointOfURL("https://" + h.Name)
	for _, c := range p.policy.Credentials {
		if c.IsFor(to) && !c.Optional {
			return fmt.Sprintf("%s has credential %s", h.Name, c.Name)
		}
	}
	for _, name := range h.KeyVariables {
		if slices.Contains(p.policy.PassEnv, name) {
			return fmt.Sprintf("set env gives the guest %s for %s", name, h.Name)
		}
	}
	return ""
}

// hideLogin keeps an agent's login from the guest. Each refresh replaces the file, and would uncover it for a
// moment, so its whole folder is hidden where that can be.
func (p *oauthParser) hideLogin(agent *agentlogin.Agent) (exists bool) {
	p.policy.SecretFiles = append(p.policy.SecretFiles, agent.HostFile())
	_, err := os.Stat(agent.HostFile())
	dir := hostpath.Real(agent.HostFolder())
	if err == nil && !hostpath.Within(p.Project, dir) {
		p.policy.LoginFolders = append(p.policy.LoginFolders, dir)
	}
	return err == nil
}

// postpone reports whether a statement is a preset's oauth credential, and keeps it for later. Base rules drop it.
func (p *oauthParser) postpone(s statement) bool {
	isLogin := s.preset != "" && len(s.words) > 2 && s.words[0].text == "credential" && s.words[2].text == "oauth"
	if isLogin && !p.files.inBase {
		p.postponed = append(p.postponed, s)
	}
	return isLogin
}

// addPostponed parses each postponed credential once, unless the user has one with its name or its agent's token endpoint.
func (p *oauthParser) addPostponed() {
	p.inPresets = true
	for _, s := range p.postponed {
		agent := agentlogin.Named(strings.TrimPrefix(s.words[3].text, "agent="))
		overrides := func(c swap.Credential) bool {
			signIn, ok := c.Source.(*swap.SignIn)
			return c.Name == s.words[1].text || ok && signIn.TokenURL.String() == agent.TokenURL
		}
		if slices.ContainsFunc(p.policy.Credentials, overrides) || p.hostsOpenToOthers(agent) {
			p.hideLogin(agent)
		} else {
			p.fail(p.parseCredential(s))
		}
	}
}

// hostsOpenToOthers reports whether the user's own lines open an agent's hosts to other programs, as they would for gcloud.
// The agent's credential would refuse those programs' tokens, so it then comes only with the agent's own preset.
func (p *oauthParser) hostsOpenToOthers(agent *agentlogin.Agent) bool {
	_, hasPreset := p.firstSeen["use "+agent.Name]
	if hasPreset || !agent.SharesHosts {
		return false
	}
	if p.rules.defaultRule != nil && p.rules.defaultRule.Verdict != firewall.Deny {
		return true
	}
	return slices.ContainsFunc(agent.Hosts[1:], func(h agentlogin.Host) bool {
		to, _ := protocols.EndpointOfURL("https://" + h.Name)
		return slices.ContainsFunc(p.rules.rules, func(r firewall.Rule) bool {
			return r.Verdict != firewall.Deny && r.IsFor(to) && !r.Preset
		})
	})
}
