package kubeconfig

import (
	"net/url"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func TestContextsOfOneNameStayApart(t *testing.T) {
	guest := func(credential, context string) GuestContext {
		return GuestContext{
			&Context{Name: context, Server: &url.URL{Scheme: "https", Host: credential}, isCurrent: true}, credential, credential,
		}
	}
	config, err := clientcmd.Load(GuestConfig([]GuestContext{
		guest("dev", "default"), guest("prod", "default"), guest("lab", "default"), guest("other", "lab"),
	}, nil, ""))
	if err != nil || config.CurrentContext != "default" || len(config.Contexts) != 4 {
		t.Fatalf("got %+v, %v", config, err)
	}
	for name, credential := range map[string]string{"default": "dev", "prod": "prod", "lab-2": "lab", "lab": "other"} {
		c := config.Contexts[name]
		if c == nil || config.Clusters[c.Cluster].Server != "https://"+credential || config.AuthInfos[c.AuthInfo].Token != credential {
			t.Errorf("context %s is not that of credential %s", name, credential)
		}
	}
}
