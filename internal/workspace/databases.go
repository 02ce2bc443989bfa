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

// forwards are a bare proxy's ports for databases, whose clients know no proxy. Each lasts as long as the proxy.
type forwards struct {
	ip net.IP
	mu sync.Mutex
	// named are the ports that the user has chosen, by credential, and picked are the others.
	named  map[string]net.Listener
	picked map[protocols.Endpoint]net.Listener
	closed bool
}

func (f *forwards) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	for _, l := range f.named {
		l.Close()
	}
	for _, l := range f.picked {
		l.Close()
	}
}

// forwardNamed opens the ports that the user has chosen. Each leads to where its credential's database is at the time.
func (b *bareProxy) forwardNamed() error {
	for _, name := range slices.Sorted(maps.Keys(b.DatabasePorts)) {
		port := b.DatabasePorts[name]
		if port < 1 || port > math.MaxUint16 {
			return fmt.Errorf("--database-port %s=%d: a port is from 1 to 65535", name, port)
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: b.forwards.ip, Port: port})
		if err != nil {
			return fmt.Errorf("--database-port %s=%d: %w", name, port, err)
		}
		if _, ok := b.database(name); !ok {
			b.say("warning: --database-port names %s, which is no database's credential in use", name)
		}
		b.forwards.named[name] = l
		go wire.Accept(l, func(conn net.Conn) {
			if at, ok := b.database(name); ok {
				b.proxy.ServeForwarded(conn, at)
			} else {
				conn.Close()
			}
		})
	}
	return nil
}

func (b *bareProxy) database(credential string) (at protocols.Endpoint, ok bool) {
	for _, d := range b.current.Load().credentials.Databases() {
		if d.Credential == credential {
			return d.At, true
		}
	}
	return at, false
}

// forwardDatabases opens a port for each database that has none, and returns the variables that name them at a host.
func (b *bareProxy) forwardDatabases(host, bundle string) ([]string, error) {
	f, databases := &b.forwards, b.current.Load().credentials.Databases()
	if databases == nil {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, errors.New("the proxy is shutting down")
	}
	listenerOf := func(d swap.GuestDatabase) net.Listener { return cmp.Or(f.named[d.Credential], f.picked[d.At]) }
	for _, d := range databases {
		if listenerOf(d) != nil {
			continue
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: f.ip})
		if err != nil {
			return nil, err
		}
		f.picked[d.At] = l
		if b.identity != nil {
			b.say("warning: the port of credential %s changes at each start; fix it with --database-port %[1]s=PORT", d.Credential)
		}
		go wire.Accept(l, func(conn net.Conn) { b.proxy.ServeForwarded(conn, d.At) })
	}
	for i, d := range databases {
		databases[i].At = protocols.Endpoint{Host: host, Port: portOf(listenerOf(d))}
	}
	return databaseEnv(databases, bundle, true), nil
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }
