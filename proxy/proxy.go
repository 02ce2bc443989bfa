// Package proxy is the guest's only way out. It takes connections with their destination, reads the HTTP in
// them, and runs each request through one pipeline. Nothing that comes from the guest is trusted, and nothing
// that goes to it holds a secret or a detail of the host.
package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

const (
	maxFlows       = 8192
	maxHeaderBytes = 256 << 10
	maxHeaderRead  = 4 * maxHeaderBytes // so that most requests past that limit can be named in their refusal
	maxBody        = 32 << 20           // of a body or message that has to be read whole
	maxBuffered    = 512 << 20          // of all bodies in memory at once
)

// A Policy is all that the proxy does to a request. It must not change once it is in use.
type Policy struct {
	*judge.Judge
	Credentials *swap.Set
	// Connectors log in to the servers of each stream protocol.
	Connectors map[string]swap.Connector
	// UpstreamCAs are trusted beside the system's.
	UpstreamCAs []*x509.Certificate
	// Trust says how to verify the endpoints, in canonical form, that have a CA of their own.
	Trust map[protocols.Endpoint]protocols.ServerTrust
	// LegacyTLS reports whether an endpoint may use outdated TLS versions and ciphers. It may be nil.
	LegacyTLS func(protocols.Endpoint) bool
	// Parent returns the proxy to go through for an endpoint, or nil. It may be nil itself.
	Parent func(to protocols.Endpoint, encrypted bool) *Parent
	// Reserved reports whether a port of this machine is verbot's own, which no rule or route opens. It may be nil.
	Reserved func(port uint16) bool
	// IsModel reports whether an endpoint is a model's, to which agents send all that they have seen.
	IsModel func(protocols.Endpoint) bool
	// Screening is nil unless what goes to a model is searched for injections.
	Screening *Screening
	// TraceFull has headers and the start of bodies recorded.
	TraceFull bool
}

// A Config connects a proxy to its workspace.
type Config struct {
	CA *CA
	// Trace is given each record, which holds no secret. A write whose record it cannot keep is refused.
	Trace func(*trace.Record) error
	// Tripped is called when the tripwire stops a request, before the guest gets its response.
	Tripped func(*swap.Trip)
	// Warn is told what the user should know of at once.
	Warn func(string)
	// Ask waits for the user's answer, or the end of the context. If it is nil, what needs approval is refused.
	Ask func(context.Context, *Question) Answer
	// Own, if set, serves the requests that a client with the password addresses to the explicit proxy itself.
	Own http.Handler
}

// A Proxy serves one workspace.
type Proxy struct {
	config         Config
	trace          traceWriter
	network        network
	current        atomic.Pointer[activePolicy]
	server         *http.Server
	listener       *flowListener
	flows          atomic.Int64
	bodyMemory     memoryQuota
	windowMemory   *semaphore.Weighted // bytes, of decompressors
	largeResponses *semaphore.Weighted // slots for responses that are read whole
	spoolDisk      *semaphore.Weighted // bytes, of bodies in files
	pause          atomic.Pointer[pause]
	sessions       sync.Map // of *protocols.Server, by cancelKey
	ctx            context.Context
	stop           context.CancelCauseFunc

	mu      sync.Mutex
	streams map[*stream]struct{}
	drained sync.Cond
}

var errClosed = errors.New("the workspace has ended")

// New returns a proxy that is ready for flows.
func New(config Config, policy *Policy) *Proxy {
	p := &Proxy{
		config: config, trace: config.Trace, network: systemNetwork(), listener: newFlowListener(),
		bodyMemory: memoryQuota{Weighted: semaphore.NewWeighted(maxBuffered)}, streams: map[*stream]struct{}{},
		windowMemory: semaphore.NewWeighted(maxBuffered), largeResponses: semaphore.NewWeighted(maxLargeResponses),
		spoolDisk: semaphore.NewWeighted(maxSpooled),
	}
	p.bodyMemory.flows = &p.flows
	p.drained.L = &p.mu
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.current.Store(newActivePolicy(policy, &p.network))
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.serveHTTP),
		Protocols:                    new(http.Protocols),
		BaseContext:                  func(net.Listener) context.Context { return p.ctx },
		ConnContext:                  func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, flowKey{}, c) },
		MaxHeaderBytes:               maxHeaderRead,
		ReadHeaderTimeout:            time.Minute,
		IdleTimeout:                  10 * time.Minute,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0), // it would quote the guest
	}
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetUnencryptedHTTP2(true) // TLS has been taken off by then
	go p.server.Serve(p.listener)                //nolint:errcheck // it returns only when Close is called
	return p
}

// Close ends every flow, and returns when their records have been written.
func (p *Proxy) Close() {
	p.stop(errClosed)
	p.server.Close()
	p.current.Load().retire()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.streams) > 0 {
		p.drained.Wait()
	}
}

// Drain takes no new request, and waits until those under way, tunnels and sessions are over. It reports whether
// they were before the context ended. The caller has stopped handing over flows, and calls Close next.
func (p *Proxy) Drain(ctx context.Context) bool {
	_ = p.server.Shutdown(ctx) // it fails when the context ends, which shows below
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drained.Broadcast()
	})()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.streams) > 0 && ctx.Err() == nil {
		p.drained.Wait()
	}
	return len(p.streams) == 0
}

// Flows returns how many connections from the guest are open.
func (p *Proxy) Flows() int64 { return p.flows.Load() }

// SetPolicy applies a policy to new requests, and cuts the open streams that it denies.
func (p *Proxy) SetPolicy(policy *Policy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.Swap(newActivePolicy(policy, &p.network)).retire()
	for s := range p.streams {
		s.cancelIfDenied(policy)
	}
}
