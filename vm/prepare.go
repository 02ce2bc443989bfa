package vm

import (
	"os"
	"sync"

	"verbot/internal/host/wire"
)

// A Preparation is a guest in namespaces whose Spec is not known yet. Its first process and its network are set up meanwhile. Either
// Start or Discard must be called.
type Preparation struct {
	forHypervisor bool
	hostPorts     []PortRange
	system        func() Spec
	// private has been begun once system has returned.
	private *privateSearch

	ready   chan struct{}
	guest   *namespaces
	sockets []*os.File
	err     error
}

// Prepare starts to set up a guest, and returns at once. hostPorts replaces that field of the Spec.
func Prepare(hostPorts []PortRange) *Preparation { return prepare(hostPorts, false) }

func prepare(hostPorts []PortRange, forHypervisor bool) *Preparation {
	p := &Preparation{forHypervisor: forHypervisor, hostPorts: hostPorts, private: searchSystem(), ready: make(chan struct{})}
	p.system = sync.OnceValue(func() Spec {
		private := make(chan []Guard)
		go func() { private <- p.private.next(entriesBeforeStart) }()
		system := systemSpec()
		system.Guards = append(system.Guards, <-private...)
		return system
	})
	go func() {
		defer close(p.ready)
		p.guest, p.err = newNamespaces(forHypervisor)
		if p.err != nil || forHypervisor { // which gets no network at all
			return
		}
		go p.system()
		var r initReply
		r, p.err = p.guest.call(initRequest{Op: opNetwork, HostPorts: hostPorts})
		p.sockets = r.files
	}()
	return p
}

// Start finishes the guest, as the function Start does.
func (p *Preparation) Start(spec Spec) (Guest, error) {
	g, err := p.finish(spec)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (p *Preparation) finish(requested Spec) (*namespaces, error) {
	spec := addSystem(p.system(), requested)
	spec.HostPorts = p.hostPorts
	<-p.ready
	g, err := p.guest, p.err
	if err == nil {
		g.layout = layout{spec.Home, spec.HomeDir, spec.Mounts, spec.Links, spec.Files, p.forHypervisor}
		err = g.do(initRequest{Op: opBuild, Layout: g.layout, Guards: spec.Guards})
	}
	if err == nil && !p.forHypervisor {
		g.capture.configure(spec)
		err = g.capture.start(p.sockets)
	}
	if err != nil {
		p.Discard()
		return nil, explainIsolationError(err, os.DirFS("/"))
	}
	if !p.forHypervisor { // a machine reaches no socket of the host's, and does not see its system
		go g.hideNewSockets(requested)
		go g.finishPrivateSearch(p.private, requested)
	}
	p.guest = nil
	return g, nil
}

// Discard ends the guest, unless Start has returned it.
func (p *Preparation) Discard() {
	<-p.ready
	wire.Close(p.sockets...)
	if p.guest != nil {
		p.guest.Close()
	}
}
