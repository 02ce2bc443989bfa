package workspace

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"verbot/internal/home"
	"verbot/internal/text"
	"verbot/internal/wire"
	"verbot/protocols"
	"verbot/trace"
)

// A bareProxy is the front of a workspace that has no guest.
type bareProxy struct {
	host
	address        url.URL
	envFile        string
	stdout, stderr io.Writer
	forwards       forwards
}

// Serve runs the workspace's proxy with no isolation, until the context ends. Once it is listening, it writes
// what clients need to envFile, or to stdout if that is empty.
func (w *Workspace) Serve(ctx context.Context, listen, envFile string, stdout, stderr io.Writer) error {
	lock, err := w.lock()
	if err != nil {
		return fmt.Errorf("%w; name another with --workspace", err)
	}
	defer lock.Close()
	b := &bareProxy{envFile: envFile, stdout: stdout, stderr: stderr}
	b.Workspace, b.loader, b.front = w, w.Loader(), b
	b.loader.NoGuest = true
	defer b.close()
	b.removeEnv()
	defer b.removeEnv()
	p, err := b.loadPolicy()
	if err != nil {
		return err
	}
	if err := b.start(p); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	at, password := *listener.Addr().(*net.TCPAddr), rand.Text()
	b.forwards.ip, b.forwards.listeners = at.IP, map[protocols.Endpoint]net.Listener{}
	defer b.forwards.close()
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	b.address = url.URL{Scheme: "http", User: url.UserPassword("verbot", password), Host: at.String()}
	go wire.Accept(listener, func(conn net.Conn) { b.proxy.ServeExplicit(conn, password) })
	if err := b.serve(ctx); err != nil {
		return err
	}
	b.say("workspace %s is listening on %s; it isolates nothing, so a client can go round it", w.Name, listener.Addr())
	if runtime.GOOS == "darwin" {
		b.say("warning: on macOS, Go programs such as gh ignore SSL_CERT_FILE; add the file in $NODE_EXTRA_CA_CERTS to the keychain with security add-trusted-cert")
	}
	if err := b.writeEnv(); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// removeEnv removes an env file whose port and password no longer hold, since clients wait for it to appear.
func (b *bareProxy) removeEnv() {
	if info, err := os.Lstat(b.envFile); err == nil && info.Mode().IsRegular() {
		if old, _ := os.ReadFile(b.envFile); strings.HasPrefix(string(old), "export HTTPS_PROXY=http://verbot:") {
			_ = os.Remove(b.envFile) // writeEnv reports a folder that cannot be written
		}
	}
}

// writeEnv writes the certificates, and then the variables that name them.
func (b *bareProxy) writeEnv() error {
	prefix, direct := b.path("proxy"), b.envFile == ""
	if info, err := os.Lstat(b.envFile); err == nil && !info.Mode().IsRegular() {
		direct = true // such as /dev/stdout, which must not be replaced
	} else if !direct {
		// Beside the env file, which is what a container gets to see.
		if prefix, err = filepath.Abs(b.envFile); err != nil {
			return err
		}
	}
	store := b.trustStore()
	cacerts, err := store.forJava()
	if err != nil {
		return err
	}
	for suffix, content := range map[string][]byte{".ca.pem": store[:1].pem(), ".bundle.pem": store.pem(), ".p12": cacerts} {
		if err := home.WriteFile(prefix+suffix, content); err != nil {
			return err
		}
	}
	var env []string
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+b.address.String(), strings.ToLower(name)+"="+b.address.String())
	}
	env = append(env, "NO_PROXY=", "no_proxy=", "NODE_USE_ENV_PROXY=1", "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore="+strconv.Quote(prefix+".p12"))
	for _, c := range b.clientSettings(b.address.String()) {
		if err := home.WriteFile(prefix+c.suffix, c.content); err != nil {
			return err
		}
		env = slices.Concat(env, c.stale, c.variables(prefix+c.suffix))
	}
	databases, err := b.forwardDatabases(prefix + ".bundle.pem")
	if err != nil {
		return err
	}
	var exports strings.Builder
	for _, entry := range slices.Concat(env, databases, trustEnv(prefix+".ca.pem", prefix+".bundle.pem"), b.current.Load().credentials.Env()) {
		name, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&exports, "export %s=%s\n", name, text.ShellQuote(value))
	}
	switch {
	case b.envFile == "":
		_, err = io.WriteString(b.stdout, exports.String())
		return err
	case direct:
		return os.WriteFile(b.envFile, []byte(exports.String()), 0o600)
	}
	return home.WriteFile(b.envFile, []byte(exports.String()))
}

func (b *bareProxy) tell(r report) { fmt.Fprintln(b.stderr, r.Text) }

func (b *bareProxy) reloaded(old, next *applied) error {
	if slices.Equal(old.credentials.Env(), next.credentials.Env()) && b.clientSettings(b.address.String()) == nil && next.credentials.Databases() == nil {
		return nil
	}
	return b.writeEnv()
}

// freeze has no guest to stop. The proxy holds the traffic.
func (b *bareProxy) freeze(bool) error { return nil }

// unanswered has no run to end. The proxy refuses until it is resumed.
func (b *bareProxy) unanswered() {}

// traced has no run to sum up.
func (b *bareProxy) traced(*trace.Record) {}

// halt has none either, and the proxy stays paused.
func (b *bareProxy) halt(error) {}

func (b *bareProxy) join(conn *serverConn, _ order, files []*os.File) {
	defer conn.Close()
	wire.Close(files...)
	_ = conn.Send(failure(fmt.Errorf("workspace %s is in use by verbot proxy; name another with --workspace", b.Name))) // the client may have gone
}
