package policy

import (
	"crypto/sha256"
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
	"verbot/swap"
)

const (
	oauthForm = "credential NAME oauth token-url=https://HOST/PATH hosts=HOST"
	// loginTTL is how long a running workspace may miss that the user has signed in or out.
	loginTTL = 30 * time.Second
)

var tokenURLKeys = []string{"token-url", "endpoint", "url"}

func (p *parser) oauthCredential(c *draft, at position) *Problem {
	var agent *agentlogin.Agent
	if w, named := c.own["agent"]; named {
		if agent = agentlogin.Named(strings.ToLower(w.text)); agent == nil {
			return problem(w.at, "%q is not an agent whose login verbot can read%s", w.text, expected(w.text, agentlogin.Names()...))
		}
	}
	tokenURL, err := tokenURLOf(c, agent, at)
	if err != nil {
		return err
	}
	s := &swap.SignIn{TokenURL: tokenURL, Hint: "sign in from the workspace, at " + tokenURL.String()}
	own := oauth.NewStore(filepath.Join(p.Dirs.Workspaces(), p.Workspace)).InFile(fmt.Sprintf("%s+%.8x", c.Name, sha256.Sum256([]byte(tokenURL.String()))))
	switch {
	case agent != nil && c.Source != nil:
		return problem(at, "agent= and from= each say where the login is; drop one of them")
	case agent == nil && c.Hosts == nil:
		return problem(at, "credential %s needs hosts=, the hosts that take its access token; write %s", c.Name, oauthForm)
	case agent != nil:
		if c.Optional {
			s.Own, s.YieldsAt = own.TokenStore(), p.policy.IsModel
		}
		p.useAgentLogin(c, s, agent, at)
	case c.Source != nil:
		if err := p.checkToken(c, at); err != nil {
			return err
		} else if !p.defaultEnv(c, at) {
			p.warn(problem(at, "the guest cannot use credential %s; add env=NAME for the placeholder of its refresh token", c.Name))
		}
		s.Shared, s.Hint = oauth.NewStore(p.Dirs.State).Seeded(tokenURL.String(), c.Source), c.Source.Advice()
		s.Seed, c.Source = c.Source, s
		return nil
	default:
		s.Own, c.Optional = own.TokenStore(), true // nobody has signed in at first
	}
	if c.Source = s; c.Env != "" {
		return p.once("env="+c.Env, at)
	}
	return nil
}

func tokenURLOf(c *draft, agent *agentlogin.Agent, at position) (*url.URL, *Problem) {
	var given []word
	for _, key := range tokenURLKeys {
		if w, ok := c.own[key]; ok {
			given = append(given, w)
		}
	}
	switch {
	case len(given) > 1:
		return nil, problem(given[1].at, "token-url=, endpoint= and url= are the same option; give one")
	case given == nil && agent == nil:
		return nil, problem(at, "credential %s needs token-url=, where its tokens are issued; write %s", c.Name, oauthForm)
	case given == nil:
		given = []word{{text: agent.TokenURL}}
	}
	to, ok := endpointOf(given[0].text)
	u, _ := url.Parse(given[0].text) // ok says whether it is one
	if !ok || u.Fragment != "" || u.Scheme != "https" && (u.Scheme != "http" || !oauth.IsLoopback(to.Host)) {
		return nil, problem(given[0].at, "the token endpoint is an https URL with no login in it, such as https://auth.example.com/token; http is for localhost only")
	}
	if u.Path == "" {
		u.Path = "/"
	}
	return u, nil
}

// useAgentLogin makes a credential that of the login which an agent has on the host.
func (p *parser) useAgentLogin(c *draft, s *swap.SignIn, agent *agentlogin.Agent, at position) {
	exists := p.hideLogin(agent)
	c.Covers, c.CoversText, c.TTL = agent.Covers, agent.CoversText, loginTTL
	s.Shared = agent.Store(oauth.NewStore(p.Dirs.State), p.policy.host)
	s.Hint = fmt.Sprintf("on the host, run verbot login %s and start verbot again; an API key needs a credential line of its own", agent.Name)
	if p.inPresetLogins && !p.NoGuest && p.exposed(p.policy, file{path: agent.HostFile()}) {
		s.Shared = nil
		s.Hint = fmt.Sprintf("the login of %s is not used, since a guest could have put it in its folder; if it is yours, add: %s", agent.Name, ownLine(agent))
		if exists {
			p.warn(problem(at, "%s", s.Hint))
		}
	}
	if c.namesHosts {
		return
	}
	var names []string
	for i, h := range agent.Hosts {
		host, _ := swap.ParseHost(h.Name) // they are valid
		switch why := p.otherAccount(h); {
		case why == "" || !p.inPresetLogins:
			c.Hosts, names = append(c.Hosts, host), append(names, h.Name)
		case i == 0: // the token endpoint stays guarded
			s.Shared, s.Own = nil, nil
			s.Hint = why + "; to use a subscription too, add: " + ownLine(agent)
			c.found = "not used: " + s.Hint
			return
		}
	}
	c.found = fmt.Sprintf("tokens from %s, for %s", s.TokenURL, strings.Join(names, ","))
}

func ownLine(agent *agentlogin.Agent) string {
	return fmt.Sprintf("credential %s-subscription oauth agent=%[1]s", agent.Name)
}

// otherAccount says how the user's own lines have settled which account a host takes, if they have.
func (p *parser) otherAccount(h agentlogin.Host) string {
	to, _ := endpointOf("https://" + h.Name)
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
func (p *parser) hideLogin(agent *agentlogin.Agent) (exists bool) {
	p.policy.SecretFiles = append(p.policy.SecretFiles, agent.HostFile())
	_, err := os.Stat(agent.HostFile())
	if dir := hostpath.Real(agent.HostFolder()); err == nil && !hostpath.Within(p.Project, dir) {
		p.policy.LoginFolders = append(p.policy.LoginFolders, dir)
	}
	return err == nil
}

// postponeLogin takes a statement that is a preset's oauth credential. Base rules leave it out.
func (p *parser) postponeLogin(s statement) bool {
	isLogin := s.preset != "" && len(s.words) > 2 && s.words[0].text == "credential" && s.words[2].text == "oauth"
	if isLogin && !p.inBase {
		p.presetLogins = append(p.presetLogins, s)
	}
	return isLogin
}

// addPresetLogins reads each of them once, unless the user has a credential of its name, or one for its agent's token endpoint.
func (p *parser) addPresetLogins() {
	p.inPresetLogins = true
	for _, s := range p.presetLogins {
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
func (p *parser) usesHostsOtherwise(agent *agentlogin.Agent) bool {
	if _, hasPreset := p.named["use "+agent.Name]; hasPreset || !agent.SharesHosts {
		return false
	}
	if p.fallback != nil && p.fallback.Verdict != firewall.Deny {
		return true
	}
	return slices.ContainsFunc(agent.Hosts[1:], func(h agentlogin.Host) bool {
		to, _ := endpointOf("https://" + h.Name)
		return slices.ContainsFunc(p.rules, func(r firewall.Rule) bool {
			return r.Verdict != firewall.Deny && r.Host.Matches(to) && r.Ports.Has(to.Port) && !r.Preset
		})
	})
}
