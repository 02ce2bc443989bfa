package k8s

import (
	"errors"
	"fmt"

	"verbot/k8s/kubeconfig"
	"verbot/protocols/discovery"
)

func discoverContexts(f *discovery.Finder) {
	names, current, err := kubeconfig.ContextNames()
	if err != nil && !errors.Is(err, kubeconfig.ErrNoKubeconfig) {
		f.Note("the kubeconfig is left out: %v", err)
	}
	for _, name := range names {
		context, err := kubeconfig.Load("", name)
		if err != nil {
			f.Note("k8s:%s is left out: %v", name, err)
			continue
		}
		o := discovery.Offer{ID: "k8s:" + name, About: fmt.Sprintf("Kubernetes context %s, at %s", name, context.Endpoint),
			Ticked: name == current,
			Lines: []string{
				fmt.Sprintf("credential %s kubeconfig context=%s", f.CredentialName("k8s-"+name), f.Word(name)), "use k8s read-only",
			}}
		if f.GuestCanWrite(context.Files...) {
			o.Caution = discovery.GuestWritable
		}
		f.Offer(o)
	}
}
