package kubeconfig

import (
	"fmt"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// A GuestContext is a context with the name of its credential and the placeholder token that the guest gets.
type GuestContext struct {
	*Context
	Credential, Token string
}

// GuestConfig returns a kubeconfig that has each context with its placeholder, and the workspace's CA for them all.
// A proxy is named there since Go's clients would go round $HTTPS_PROXY for a cluster on loopback.
func GuestConfig(contexts []GuestContext, caPEM []byte, proxyURL string) []byte {
	config := api.NewConfig()
	names := guestNames(contexts)
	for i, c := range contexts {
		name := names[i]
		config.Clusters[name] = &api.Cluster{Server: c.Server.String(), CertificateAuthorityData: caPEM, ProxyURL: proxyURL}
		config.AuthInfos[name] = &api.AuthInfo{Token: c.Token}
		config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name, Namespace: c.Namespace}
	}
	firstCurrent := slices.IndexFunc(contexts, func(c GuestContext) bool { return c.isCurrent })
	config.CurrentContext = names[max(firstCurrent, 0)]
	content, _ := clientcmd.Write(*config) // only an extension can fail, and it has none
	return content
}

// guestNames gives each context a unique name. If an earlier context has the same name, as may happen with two files, the later
// one is named after its credential.
func guestNames(contexts []GuestContext) []string {
	names := make([]string, len(contexts))
	for i, c := range contexts {
		if !slices.Contains(names, c.Name) {
			names[i] = c.Name
		}
	}
	for i, c := range contexts {
		for name, n := c.Credential, 2; names[i] == ""; name, n = fmt.Sprintf("%s-%d", c.Credential, n), n+1 {
			if !slices.Contains(names, name) {
				names[i] = name
			}
		}
	}
	return names
}
