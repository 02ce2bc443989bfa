package doctor

import (
	"fmt"
	"slices"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/swap"
)

// checkAgents finds the agents that the policy is for, and that have neither a login nor a key. Each of their credentials is
// optional by itself, so no other check notices.
func checkAgents(p *policy.Policy, present []swap.Credential) (results []Result) {
	for _, name := range p.Agents {
		agent := agentlogin.Named(name)
		if agent == nil || canSignIn(p, agent, present) {
			continue
		}
		result := Result{
			"agent " + name, Warning, "it has no login and no API key", "run verbot login " + name + ", or add a credential for its key",
		}
		if agent.KeepsLoginInKeyring() {
			result.Status = Failed
			result.Detail = fmt.Sprintf("its login is in the keyring, and verbot reads only %s", agent.HostFile())
		}
		results = append(results, result)
	}
	return results
}

func canSignIn(p *policy.Policy, agent *agentlogin.Agent, present []swap.Credential) bool {
	for _, host := range agent.Hosts {
		to := protocols.Endpoint{Host: host.Name, Port: 443}
		hasCredential := slices.ContainsFunc(present, func(c swap.Credential) bool { return c.IsFor(to) })
		hasVariable := slices.ContainsFunc(host.KeyVariables, func(name string) bool { return slices.Contains(p.PassEnv, name) })
		if hasCredential || hasVariable {
			return true
		}
	}
	return slices.ContainsFunc(present, func(c swap.Credential) bool { return isForGateway(p, c) })
}

// isForGateway reports whether a credential is for a model's host that is no agent's own, and so may serve any of them.
func isForGateway(p *policy.Policy, c swap.Credential) bool {
	return c.Kind == swap.Token && slices.ContainsFunc(c.Hosts, func(h swap.Host) bool {
		to, err := protocols.ParseEndpoint(h.String(), 443)
		return err == nil && p.IsModelHost(to) && !isAgentsHost(to.Host)
	})
}

func isAgentsHost(host string) bool {
	return slices.ContainsFunc(agentlogin.Names(), func(name string) bool {
		return slices.ContainsFunc(agentlogin.Named(name).Hosts, func(h agentlogin.Host) bool { return h.Name == host })
	})
}
