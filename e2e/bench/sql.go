//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"time"
)

// measureSQL runs pgbench -S with TLS on both sides of both contenders.
func (l *lab) measureSQL() error {
	modes := []string{"prepared", "extended", "simple"}
	measures := []measure{{"pgbench prepared", "µs", 1.5}, {"pgbench extended", "µs", 1.5}, {"pgbench simple", "µs", 2}}
	if !anyWanted(measures...) {
		return nil
	}
	defer l.stop()
	server, bouncer := freeAddress(), freeAddress()
	direct := fmt.Sprintf("postgres://lab:%s@%s/postgres?sslmode=require", realToken, server)
	if err := l.startPostgres(server, direct); err != nil {
		return err
	}
	if err := errors.Join(l.write("users", fmt.Sprintf("%q %q\n", "lab", realToken)), l.write("url", direct),
		l.write("pgbouncer.ini", fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s/users
client_tls_sslmode = require
client_tls_cert_file = %[3]s/cert.pem
client_tls_key_file = %[3]s/key.pem
server_tls_sslmode = require
`, portOf(server), portOf(bouncer), l.dir))); err != nil {
		return err
	}
	peer, err := l.serve(bouncer, l.command("pgbouncer", l.path("pgbouncer.ini")))
	if err != nil {
		return err
	}
	verbot, env, err := l.serveVerbot(l.path("verbot"), "sql",
		"use postgres read-only\ncredential db postgres from=file:url env=DATABASE_URL")
	if err != nil {
		return err
	}
	guarded, err := url.Parse(env["DATABASE_URL"])
	if err != nil {
		return err
	}
	guarded.RawQuery = "sslmode=require"
	// The first login loads the system's CAs.
	if _, err := output(l.command("pgbench", "-nS", guarded.String())); err != nil {
		return err
	}
	for i, m := range measures {
		if err := m.compare(
			entry{
				"pgbouncer", peer.cpuPer(time.Microsecond,
					l.pgbench(modes[i], fmt.Sprintf("postgres://lab:%s@%s/postgres?sslmode=require", realToken, bouncer))),
			},
			entry{"verbot", verbot.cpuPer(time.Microsecond, l.pgbench(modes[i], guarded.String()))}); err != nil {
			return err
		}
	}
	fmt.Printf("peak memory (target 64 MiB)\n  %-12s %6.0f MiB\n  %-12s %6.0f MiB\n",
		"pgbouncer", peer.peakMiB(), "verbot", verbot.peakMiB())
	return nil
}

func (l *lab) startPostgres(address, direct string) error {
	if err := l.write("password", realToken); err != nil {
		return err
	}
	if _, err := output(l.command("initdb", "--no-sync", "-D", l.path("pg"), "-U", "lab", "-A", "scram-sha-256", "--pwfile",
		l.path("password"))); err != nil {
		return err
	}
	_, err := l.serve(address, l.command("postgres", "-D", l.path("pg"), "-h", "127.0.0.1", "-p", portOf(address), "-k", "", "-F",
		"--ssl=on", "--ssl_cert_file="+l.path("cert.pem"), "--ssl_key_file="+l.path("key.pem")))
	if err != nil {
		return err
	}
	for range 20 { // it listens before it is ready
		_, err = output(l.command("pgbench", "-iq", direct))
		if err == nil {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	return err
}

var processed = regexp.MustCompile(`actually processed: (\d+)`)

// pgbench returns how many queries it has run.
func (l *lab) pgbench(mode, address string) func() (float64, error) {
	return func() (float64, error) {
		out, err := output(l.command("pgbench", "-nS", "-c", "4", "-M", mode, "-T", fmt.Sprint(max(1, int(length.Seconds()))), address))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(processed.FindStringSubmatch(out)[1], 64)
	}
}
