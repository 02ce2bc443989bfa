package workspace

import (
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"verbot/internal/wire"
	"verbot/protocols"
	"verbot/swap"
)

// databaseEnv returns each database's URL with its placeholder, and libpq's variables for the first.
// at says where the guest reaches one.
func databaseEnv(databases []swap.GuestDatabase, bundle string, at func(swap.GuestDatabase) protocols.Endpoint) (env []string) {
	for i, d := range databases {
		to := at(d)
		if d.Env != "" {
			u := url.URL{Scheme: d.Scheme, User: url.UserPassword(d.User, d.Placeholder), Host: to.String(), Path: "/" + d.Name}
			u.RawQuery = strings.ReplaceAll(d.Options.Encode(), "+", "%20") // to libpq a plus is a plus
			env = append(env, d.Env+"="+u.String())
		}
		if i == 0 {
			env = append(env, "PGHOST="+to.Host, "PGPORT="+strconv.Itoa(int(to.Port)), "PGUSER="+d.User, "PGPASSWORD="+d.Placeholder,
				"PGDATABASE="+d.Name, "PGSSLROOTCERT="+bundle)
		}
	}
	return env
}

// forwards are a bare proxy's ports for databases, whose clients know no proxy. Each lasts as long as the proxy.
type forwards struct {
	ip        net.IP
	mu        sync.Mutex
	listeners map[protocols.Endpoint]net.Listener
}

func (f *forwards) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.listeners {
		l.Close()
	}
}

// forwardDatabases opens a port for each database that has none, and returns the variables that name them.
func (b *bareProxy) forwardDatabases(bundle string) ([]string, error) {
	f, databases := &b.forwards, b.current.Load().credentials.Databases()
	if databases == nil {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range databases {
		if f.listeners[d.At] != nil {
			continue
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: f.ip})
		if err != nil {
			return nil, err
		}
		f.listeners[d.At] = l
		go wire.Accept(l, func(conn net.Conn) { b.proxy.ServeForwarded(conn, d.At) })
	}
	// The user's own shell may ask for a TLS that was meant for the real server.
	return append(databaseEnv(databases, bundle, func(d swap.GuestDatabase) protocols.Endpoint {
		return protocols.Endpoint{Host: b.address.Hostname(), Port: f.listeners[d.At].Addr().(*net.TCPAddr).AddrPort().Port()}
	}), "PGSSLMODE=disable"), nil
}
