package setup

import (
	"errors"
	"fmt"

	"verbot/k8s/kubeconfig"
)

func (s *survey) clusters() {
	names, current, err := kubeconfig.Names()
	if err != nil && !errors.Is(err, kubeconfig.ErrNone) {
		s.note("the kubeconfig is left out: %v", err)
	}
	for _, name := range names {
		context, err := kubeconfig.Load("", name)
		if err != nil {
			s.note("k8s:%s is left out: %v", name, err)
			continue
		}
		o := Offer{ID: "k8s:" + name, About: fmt.Sprintf("Kubernetes context %s, at %s", name, context.At), Ticked: name == current,
			Lines: []string{
				fmt.Sprintf("credential %s kubeconfig context=%s", s.credential("k8s-"+name), word(name)), "use k8s read-only",
			}}
		if s.guestWrites(context.Files...) {
			o.Caution = guestsFile
		}
		s.offer(o)
	}
}
