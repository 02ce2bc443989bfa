//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"time"
)

func (l *lab) measureHTTP() error {
	loads := []struct {
		measure
		unit time.Duration
		work func(*route) func() (float64, error)
	}{
		{measure{"1 KiB, 16 connections", "µs", 2}, time.Microsecond, func(r *route) func() (float64, error) { return r.small(16, true) }},
		{measure{"1 KiB, 1 connection", "µs", 2.4}, time.Microsecond, func(r *route) func() (float64, error) { return r.small(1, true) }},
		{measure{"1 KiB, a handshake each", "µs", 1.3}, time.Microsecond, func(r *route) func() (float64, error) {
			return r.small(4, false)
		}},
		{measure{"GiB down", "s", 1.25}, time.Second, func(r *route) func() (float64, error) { return r.download }},
		{measure{"GiB up", "s", 1.25}, time.Second, func(r *route) func() (float64, error) { return r.upload(l.origin) }},
	}
	if !anyWanted(loads[0].measure, loads[1].measure, loads[2].measure, loads[3].measure, loads[4].measure) {
		return nil
	}
	defer l.stop()
	var routes []*route
	for _, peer := range []struct {
		name  string
		start func(*route) error
	}{
		{"nginx", l.startNginx}, {"verbot", l.startVerbot(l.path("verbot"))}, {"other build", l.startVerbot(*otherPath)},
		{"bare Go", l.startBare}, {"squid", l.startSquid}, {"mitmproxy", l.startMitmproxy},
	} {
		if regexp.MustCompile(*without).MatchString(peer.name) || peer.name == "other build" && *otherPath == "" {
			continue
		}
		r := &route{name: peer.name, address: freeAddress(), token: "placeholder", roots: rootsIn(l.path("cert.pem"))}
		if err := peer.start(r); err != nil {
			return err
		}
		routes = append(routes, r)
	}
	for _, load := range loads {
		var entries []entry
		for _, r := range routes {
			entries = append(entries, entry{r.name, r.process.cpuPer(load.unit, load.work(r))})
		}
		if err := load.compare(entries...); err != nil {
			return err
		}
	}
	fmt.Println("peak memory (target 64 MiB)")
	for _, r := range routes {
		fmt.Printf("  %-12s %6.0f MiB\n", r.name, r.process.peakMiB())
	}
	return nil
}

// rootsIn is empty for a file that cannot be read, and the first request then says so.
func rootsIn(path string) *x509.CertPool {
	pem, _ := os.ReadFile(path)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return roots
}

// asProxy notes that the contender is one that clients send CONNECT to.
func (r *route) asProxy(o *origin) {
	r.proxy, r.address = &url.URL{Scheme: "http", Host: r.address}, o.address
}

// startVerbot has the swap, the tripwire, the scrubber and the trace all at work.
func (l *lab) startVerbot(program string) func(*route) error {
	return func(r *route) error {
		p, env, err := l.serveVerbot(program, "http"+portOf(r.address),
			fmt.Sprintf("allow web %s block-destructive\ncredential api token hosts=%[1]s from=env:TOKEN\n"+
				"credential other token hosts=api.example.test from=env:TOKEN env=OTHER", l.origin.address))
		if err != nil {
			return err
		}
		r.process, r.address, r.token, r.roots = p, l.origin.address, env["TOKEN"], rootsIn(env["NODE_EXTRA_CA_CERTS"])
		r.proxy, err = url.Parse(env["HTTPS_PROXY"])
		return err
	}
}

func (l *lab) startNginx(r *route) (err error) {
	if err := l.write("nginx.conf", fmt.Sprintf(`daemon off; worker_processes 1; pid nginx.pid; events {}
http {
	access_log nginx.log; keepalive_requests 100000000; client_max_body_size 0;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	upstream origin { server 127.0.0.1:%s; keepalive 32; keepalive_requests 100000000; }
	server {
		listen %s ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
		location / {
			proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Authorization "Bearer %s";
			proxy_ssl_verify on; proxy_ssl_trusted_certificate cert.pem; proxy_ssl_name localhost; proxy_ssl_protocols TLSv1.3;
			proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 32k; proxy_buffers 8 32k; client_body_buffer_size 32k;
		}
	}
}`, portOf(l.origin.address), r.address, realToken)); err != nil {
		return err
	}
	r.process, err = l.serve(r.address, l.command("nginx", "-p", l.dir, "-c", "nginx.conf", "-e", "stderr"))
	return err
}

func (l *lab) startSquid(r *route) (err error) {
	if err := l.write("squid.conf",
		fmt.Sprintf(`http_port %s ssl-bump tls-cert=%s/cert.pem tls-key=%[2]s/key.pem generate-host-certificates=off
ssl_bump bump all
tls_outgoing_options cafile=%[2]s/cert.pem
http_access allow localhost
request_header_access Authorization deny all
request_header_add Authorization "Bearer %s" all
cache deny all
pinger_enable off
dns_nameservers 127.0.0.1
visible_hostname localhost
access_log stdio:%[2]s/squid.log
cache_log %[2]s/squid.cache.log
pid_filename none
`, r.address, l.dir, realToken)); err != nil {
		return err
	}
	r.process, err = l.serve(r.address, l.command("squid", "-N", "-d1", "-n", "bench"+portOf(r.address), "-f", l.path("squid.conf")))
	r.asProxy(l.origin)
	return err
}

func (l *lab) startMitmproxy(r *route) (err error) {
	r.process, err = l.serve(r.address, l.command("mitmdump", "--quiet", "--listen-host", "127.0.0.1", "--listen-port", portOf(r.address),
		"--set", "confdir="+l.path("mitmproxy"), "--set", "stream_large_bodies=1m", "--set", "ssl_verify_upstream_trusted_ca="+
			l.path("cert.pem"),
		"--modify-headers", "/~q/Authorization/Bearer "+realToken))
	r.roots = rootsIn(l.path("mitmproxy/mitmproxy-ca-cert.pem"))
	r.asProxy(l.origin)
	return err
}

const bareName = "bare-proxy"

func (l *lab) startBare(r *route) (err error) {
	r.process, err = l.serve(r.address, l.command(l.path("bench"), bareName, r.address, l.origin.address, l.dir))
	return err
}

// serveBare is the least that a proxy in Go does: net/http on both sides, and one header set.
func serveBare(address, origin, dir string) error {
	server := &http.Server{Addr: address, ErrorLog: log.New(io.Discard, "", 0), Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: origin})
			r.Out.Header.Set("Authorization", "Bearer "+realToken)
		},
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: rootsIn(dir + "/cert.pem")}, MaxIdleConnsPerHost: 32, DisableCompression: true,
		},
	}}
	return server.ListenAndServeTLS(dir+"/cert.pem", dir+"/key.pem")
}
