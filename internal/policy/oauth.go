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
	oauthForm = "credential NAME oauth token-url=https://HOST/PATH hosts=HOST"
	// loginTTL is how long a running workspace may miss that the user has signed in or out.
	loginTTL = 30 * time.Second
)

var tokenURLKeys = []string{"token-url", "endpoint", "url"}

// A loginParser reads oauth credentials. Those of presets are read last, since they give way to all that the user has written.
type loginParser struct {
	*parser
	postponed []statement
	inPresets bool
}

func (p *loginParser) kind() spec.CredentialKind {
	options := append([]string{"hosts", "agent", "from", "env", "header", "ask", "optional"}, tokenURLKeys...)
	return spec.CredentialKind{Name: "oauth", Kind: swap.OAuth, Options: options, Parse: p.parse}
}

func (p *loginParser) parse(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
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
		return fmt.Errorf("credential %s needs hosts=, the hosts that take its access token; write %s", c.Name, oauthForm)
	case agent != nil:
		if c.Optional {
			signIn.Own, signIn.YieldsAt = own.TokenStore(), p.policy.IsModel
		}
		p.useAgentLogin(s, c, signIn, agent)
	case c.Source != nil:
		if err := spec.CheckSingleSecret(s, c); err != nil {
			return err
		}
		if !spec.UseSourceVariable(s, c) {
			s.Warn(fmt.Errorf("the guest cannot use credential %s; add env=NAME for the placeholder of its refresh token", c.Name))
		}
		signIn.Shared, signIn.Hint = oauth.NewStore(cfg.Dirs.State).Seeded(tokenURL.String(), c.Source), c.Source.Advice()
		signIn.Seed, c.Source = c.Source, signIn
		return nil
	default:
		signIn.Own, c.Optional = own.TokenStore(), true // nobody has signed in at first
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
		return nil, fmt.Errorf("credential %s needs token-url=, where its tokens are issued; write %s", c.Name, oauthForm)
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

// useAgentLogin makes a credential that of the login which an agent has on the host.
func (p *loginParser) useAgentLogin(s spec.Statement, c *swap.Credential, signIn *swap.SignIn, agent *agentlogin.Agent) {
	exists := p.hideLogin(agent)
	c.Covers, c.CoversText, c.TTL = agent.Covers, agent.CoversText, loginTTL
	signIn.Shared = agent.Store(oauth.NewStore(p.Dirs.State), p.policy.Host)
	signIn.Hint = fmt.Sprintf("on the host, run verbot login %s and start verbot again; an API key needs a credential line of its own",
		agent.Name)
	if p.inPresets && !p.NoGuest && p.exposed(p.policy, file{path: agent.HostFile()}) {
		signIn.Shared = nil
		signIn.Hint = fmt.Sprintf("the login of %s is not used, since a guest could have put it in its folder; if it is yours, add: %s",
			agent.Name, ownLine(agent))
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
		switch why := p.otherAccount(h); {
		case why == "" || !p.inPresets:
			c.Hosts, names = append(c.Hosts, host), append(names, h.Name)
		case i == 0: // the token endpoint stays guarded
			signIn.Shared, signIn.Own = nil, nil
			signIn.Hint = why + "; to use a subscription too, add: " + ownLine(agent)
			s.Describe("not used: " + signIn.Hint)
			return
		}
	}
	s.Describe(fmt.Sprintf("tokens from %s, for %s", signIn.TokenURL, strings.Join(names, ",")))
}

func ownLine(agent *agentlogin.Agent) string {
	return fmt.Sprintf("credential %s-subscription oauth agent=%[1]s", agent.Name)
}

// otherAccount says how the user's own lines have settled which account a host takes, if they have.
func (p *loginParser) otherAccount(h agentlogin.Host) string {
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
func (p *loginParser) hideLogin(agent *agentlogin.Agent) (exists bool) {
	p.policy.SecretFiles = append(p.policy.SecretFiles, agent.HostFile())
	_, err := os.Stat(agent.HostFile())
	dir := hostpath.Real(agent.HostFolder())
	if err == nil && !hostpath.Within(p.Project, dir) {
		p.policy.LoginFolders = append(p.policy.LoginFolders, dir)
	}
	return err == nil
}

// postpone takes a statement that is a preset's oauth credential. Base rules leave it out.
func (p *loginParser) postpone(s statement) bool {
	isLogin := s.preset != "" && len(s.words) > 2 && s.words[0].text == "credential" && s.words[2].text == "oauth"
	if isLogin && !p.files.inBase {
		p.postponed = append(p.postponed, s)
	}
	return isLogin
}

// addPostponed reads each of them once, unless the user has a credential of its name, or one for its agent's token endpoint.
func (p *loginParser) addPostponed() {
	p.inPresets = true
	for _, s := range p.postponed {
		agent := agentlogin.Named(strings.TrimPrefix(s.words[3].text, "agent="))
		if slices.ContainsFunc(p.policy.Credentials, func(c swap.Credential) bool {
			signIn, ok := c.Source.(*swap.SignIn)
			return c.Name == s.words[1].text || ok && signIn.TokenURL.String() == agent.TokenURL
		}) || p.usesHostsOtherwise(agent) {
			p.hideLogin(agent)
		} else {
			p.fail(p.credential(s))
		}
	}
}

// usesHostsOtherwise reports whether the user's own lines open an agent's hosts to other programs, as they would for gcloud.
// The agent's credential would refuse those programs' tokens, so it then comes only with the agent's own preset.
func (p *loginParser) usesHostsOtherwise(agent *agentlogin.Agent) bool {
	if _, hasPreset := p.said["use "+agent.Name]; hasPreset || !agent.SharesHosts {
		return false
	}
	if p.rules.fallback != nil && p.rules.fallback.Verdict != firewall.Deny {
		return true
	}
	return slices.ContainsFunc(agent.Hosts[1:], func(h agentlogin.Host) bool {
		to, _ := protocols.EndpointOfURL("https://" + h.Name)
		return slices.ContainsFunc(p.rules.rules, func(r firewall.Rule) bool {
			return r.Verdict != firewall.Deny && r.Host.Matches(to) && r.Ports.Has(to.Port) && !r.Preset
		})
	})
}
