package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"verbot/internal/host/text"
	"verbot/internal/host/wire"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/protocols"
)

// ServeOptions say how a proxy with no guest runs. Only Listen is needed.
type ServeOptions struct {
	// Listen is the address for clients, and Monitor the one for health and metrics.
	Listen, Monitor string
	// EnvFile gets what clients need. With neither it nor a PasswordFile, standard output does.
	EnvFile string
	// PasswordFile holds the proxy's password, with which clients can fetch the rest.
	PasswordFile string
	// IdentityFile holds the secret from which the CA and the placeholders are derived.
	IdentityFile string
	// DatabasePorts has the ports of postgres credentials, by name.
	DatabasePorts map[string]int
	TraceToStdout bool
	// Drain is closed to end the proxy once its requests are over, or after DrainLimit.
	Drain      <-chan struct{}
	DrainLimit time.Duration
}

// A bareProxy is the frontend of a workspace that has no guest: verbot proxy.
type bareProxy struct {
	*host
	ServeOptions
	startOptions
	// address is where a client on this machine finds it.
	address  protocols.Endpoint
	password string
	ports    databasePorts
	traffic  trafficMetrics
	ready    atomic.Bool

	// envMu is held to write or remove the env file. written has the files that were written beside it.
	envMu   sync.Mutex
	written map[setupFile][]byte
}

// Serve runs the workspace's proxy with no isolation, until it has drained or the context ends.
func (w *Workspace) Serve(ctx context.Context, options ServeOptions) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := &bareProxy{ServeOptions: options, written: map[setupFile][]byte{}}
	b.host = newHost(w, b)
	b.loader.NoGuest = true
	if err := b.configure(); err != nil {
		return err
	}
	lock, err := w.lock()
	if errors.Is(err, errRunning) {
		return fmt.Errorf("%w; name another with --workspace", err)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	defer b.warnOfLostRecords()
	defer b.close()
	b.removeEnvFile() // a proxy that was killed may have left one
	defer b.removeSetup()
	p, err := b.loadPolicy()
	if err != nil {
		return err
	}
	var monitor net.Listener
	if b.Monitor != "" {
		monitor, err = net.Listen("tcp", b.Monitor)
		if err != nil {
			return fmt.Errorf("--monitor: %w", err)
		}
		defer monitor.Close()
		b.monitorPort = portOf(monitor)
	}
	if err := b.start(p, b.startOptions); err != nil {
		return err
	}
	defer b.ports.close()
	listener, err := b.listenForClients()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := b.serve(ctx); err != nil {
		return err
	}
	go policy.WatchSecrets(ctx, func() *policy.Policy { return b.current.Load().Policy }, b.rereadCredential)
	b.user.noticef("workspace %s is listening on %s; it isolates nothing, so a client can go round it", w.Name, listener.Addr())
	if runtime.GOOS == "darwin" {
		b.user.warnf("on macOS, Go programs such as gh ignore SSL_CERT_FILE; " +
			"add the file in $NODE_EXTRA_CA_CERTS to the keychain with security add-trusted-cert")
	}
	b.ready.Store(true)
	if monitor != nil {
		b.user.noticef("health and metrics are on %s", monitor.Addr())
		go b.serveMonitor(monitor)
	}
	if err := b.writeEnv(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-b.Drain:
		listener.Close()
		b.drain(ctx)
	}
	return nil
}

// configure checks the options, and reads the files that they name.
func (b *bareProxy) configure() (err error) {
	if b.TraceToStdout {
		if b.envIsStdout() {
			return errors.New("with --trace -, standard output is the trace's alone; name a file with --env-file")
		}
		b.tracer.writer = trace.Stream(os.Stdout, b.Name)
	}
	if b.IdentityFile != "" {
		b.identity, err = readIdentity(b.IdentityFile)
		if err != nil {
			return err
		}
		b.password = fmt.Sprintf("%.16x", b.identity.derive("password"))
	} else {
		b.password = rand.Text()
	}
	if b.PasswordFile != "" {
		b.setupHandler = b.newSetupHandler()
		b.password, err = readPassword(b.PasswordFile)
	}
	return err
}

// listenForClients opens the proxy's port, and those of databases.
func (b *bareProxy) listenForClients() (net.Listener, error) {
	listener, err := net.Listen("tcp", b.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen takes a free ADDRESS:PORT, such as 127.0.0.1:8080: %w", err)
	}
	ip := listener.Addr().(*net.TCPAddr).IP
	b.ports = databasePorts{ip: ip, configured: map[string]net.Listener{}, ephemeral: map[protocols.Endpoint]net.Listener{}}
	b.address = protocols.Endpoint{Host: ip.String(), Port: portOf(listener)}
	if ip.IsUnspecified() {
		b.address.Host = "127.0.0.1"
	}
	if err := b.openConfiguredPorts(); err != nil {
		listener.Close()
		return nil, err
	}
	go wire.Accept(listener, func(conn net.Conn) { b.proxy.ServeExplicit(conn, b.password) })
	return listener, nil
}

// drain lets what is under way finish. Questions can still be answered meanwhile.
func (b *bareProxy) drain(ctx context.Context) {
	b.removeEnvFile()
	b.ports.close()
	b.user.noticef("draining: open requests have %v to finish; a second signal ends them now", b.DrainLimit)
	ctx, cancel := context.WithTimeout(ctx, b.DrainLimit)
	defer cancel()
	if !b.proxy.Drain(ctx) {
		b.user.noticef("cutting off what is still open")
	}
}

func (b *bareProxy) warnOfLostRecords() {
	if warning := b.tracer.lossWarning(); warning != "" {
		b.sendReport(report{Kind: reportNotice, Text: warning})
	}
}

func (b *bareProxy) rereadCredential(credential string) {
	b.current.Load().credentials.Reread(credential)
	b.user.noticef("the file of credential %s has changed, and is read again", credential)
}

func (b *bareProxy) sendReport(r report) { fmt.Fprintln(text.NewEscapingWriter(os.Stderr), r.Text) }

func (b *bareProxy) policyReloaded(old, next *activePolicy) error {
	same := slices.Equal(old.credentials.Env(), next.credentials.Env()) && b.clientSettings(b.proxyURL(b.address)) == nil &&
		next.credentials.Databases() == nil
	if same {
		return nil
	}
	return b.writeEnv()
}

// setPaused has no guest to stop. The proxy holds the traffic.
func (b *bareProxy) setPaused(bool) error { return nil }

// tripTimedOut has no run to end. The proxy refuses until it is resumed.
func (b *bareProxy) tripTimedOut() {}

func (b *bareProxy) countTraffic(r *trace.Record) { b.traffic.add(r) }

// abort has no run to end, and the proxy stays paused.
func (b *bareProxy) abort(error) {}

func (b *bareProxy) serveRun(conn *serverConn, _ request, files []*os.File) {
	defer conn.Close()
	wire.Close(files...)
	// The client may have gone.
	_ = conn.Send(errorReport(fmt.Errorf("workspace %s is in use by verbot proxy; name another with --workspace", b.Name)))
}
