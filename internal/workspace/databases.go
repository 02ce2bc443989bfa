package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	"verbot/internal/host/wire"
	"verbot/protocols"
	"verbot/swap"
)

// databaseEnv returns each database's URL with its placeholder, and the clients' own variables for the first of each kind.
// forwarded says that their addresses are local ports of verbot's.
func databaseEnv(databases []swap.GuestDatabase, bundle string, forwarded bool) (env []string) {
	for i, d := range databases {
		if d.Env != "" {
			u := url.URL{Scheme: d.Scheme, User: url.UserPassword(d.User, d.Placeholder), Host: d.At.String(), Path: "/" + d.Name}
			u.RawQuery = strings.ReplaceAll(d.Options.Encode(), "+", "%20") // to libpq a plus is a plus
			env = append(env, d.Env+"="+u.String())
		}
		isFirst := !slices.ContainsFunc(databases[:i], func(earlier swap.GuestDatabase) bool { return earlier.Kind == d.Kind })
		if isFirst && d.Kind.DatabaseEnv != nil {
			env = append(env, d.Kind.DatabaseEnv(d, bundle, forwarded)...)
		}
	}
	return env
}

// databasePorts are the local ports that a bare proxy forwards to databases, whose clients cannot use a proxy. Each stays open until
// the proxy ends.
type databasePorts struct {
	ip net.IP
	mu sync.Mutex
	// configured are the ports from --database-port, by credential. ephemeral are those that the system has chosen.
	configured map[string]net.Listener
	ephemeral  map[protocols.Endpoint]net.Listener
	closed     bool
}

func (f *databasePorts) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	for _, l := range f.configured {
		l.Close()
	}
	for _, l := range f.ephemeral {
		l.Close()
	}
}

// openConfiguredPorts opens the ports that the user has chosen. Each leads to where its credential's database is at the time.
func (b *bareProxy) openConfiguredPorts() error {
	for _, name := range slices.Sorted(maps.Keys(b.DatabasePorts)) {
		port := b.DatabasePorts[name]
		if port < 1 || port > math.MaxUint16 {
			return fmt.Errorf("--database-port %s=%d: a port is from 1 to 65535", name, port)
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: b.ports.ip, Port: port})
		if err != nil {
			return fmt.Errorf("--database-port %s=%d: %w", name, port, err)
		}
		if _, ok := b.databaseEndpoint(name); !ok {
			b.user.warnf("--database-port names %s, which is no database's credential in use", name)
		}
		b.ports.configured[name] = l
		go wire.Accept(l, func(conn net.Conn) {
			if at, ok := b.databaseEndpoint(name); ok {
				b.proxy.ServeForwarded(conn, at)
			} else {
				conn.Close()
			}
		})
	}
	return nil
}

func (b *bareProxy) databaseEndpoint(credential string) (at protocols.Endpoint, ok bool) {
	for _, d := range b.current.Load().credentials.Databases() {
		if d.Credential == credential {
			return d.At, true
		}
	}
	return at, false
}

// forwardDatabases opens a port for each database that has none, and returns the variables that point clients at those ports on
// host.
func (b *bareProxy) forwardDatabases(host, bundle string) ([]string, error) {
	f := &b.ports
	databases := b.current.Load().credentials.Databases()
	if databases == nil {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, errors.New("the proxy is shutting down")
	}
	listenerOf := func(d swap.GuestDatabase) net.Listener { return cmp.Or(f.configured[d.Credential], f.ephemeral[d.At]) }
	for _, d := range databases {
		if listenerOf(d) != nil {
			continue
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: f.ip})
		if err != nil {
			return nil, err
		}
		f.ephemeral[d.At] = l
		if b.identity != nil {
			b.user.warnf("the port of credential %s changes at each start; fix it with --database-port %[1]s=PORT", d.Credential)
		}
		go wire.Accept(l, func(conn net.Conn) { b.proxy.ServeForwarded(conn, d.At) })
	}
	for i, d := range databases {
		databases[i].At = protocols.Endpoint{Host: host, Port: portOf(listenerOf(d))}
	}
	return databaseEnv(databases, bundle, true), nil
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }
