package workspace

import "verbot/protocols/spec"

// services are what protocols run on the host, from one policy to the next.
type services []spec.Service

func startServices(list spec.List, w spec.Workspace) (all services) {
	for _, protocol := range list {
		if protocol.Start != nil {
			all = append(all, protocol.Start(w))
		}
	}
	return all
}

// switchTo has every service serve a policy beside the old one while handOver gives it to the proxy.
func (all services) switchTo(cfg *spec.Config, handOver func()) {
	if len(all) == 0 {
		handOver()
		return
	}
	all[0].Switch(cfg, func() { all[1:].switchTo(cfg, handOver) })
}

func (all services) close() {
	for _, s := range all {
		s.Close()
	}
}
