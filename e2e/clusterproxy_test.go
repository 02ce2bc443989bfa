package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["clusterproxies"] = clusterProxies }

// clusterProxies starts an HTTP, an HTTPS and a SOCKS5 proxy, at $PROXY_HTTP, $PROXY_HTTPS and $PROXY_SOCKS. Each takes any
// address to the cluster that kube has started, and writes what it was asked to $WORK/SCHEME.log.
func clusterProxies(ts *testscript.TestScript, _ bool, _ []string) {
	work, cluster := ts.Getenv("WORK"), strings.TrimPrefix(ts.Getenv("KUBE_URL"), "https://")
	certificate, err := tls.LoadX509KeyPair(work+"/kube/public.crt", work+"/kube/private.key")
	ts.Check(err)
	plain := httptest.NewServer(parentProxy(work+"/http.log", cluster))
	secure := httptest.NewUnstartedServer(parentProxy(work+"/https.log", cluster))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	secure.StartTLS()
	socks, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() {
		plain.Close()
		secure.Close()
		socks.Close()
	})
	go func() {
		for {
			client, err := socks.Accept()
			if err != nil {
				return
			}
			go serveSOCKS(client, work+"/socks5.log", cluster)
		}
	}()
	ts.Setenv("PROXY_HTTP", plain.Listener.Addr().String())
	ts.Setenv("PROXY_HTTPS", secure.Listener.Addr().String())
	ts.Setenv("PROXY_SOCKS", socks.Addr().String())
}

// serveSOCKS takes a login (RFC 1929), and then a request to connect to a name (RFC 1928).
func serveSOCKS(client net.Conn, logPath, origin string) {
	defer client.Close()
	r := bufio.NewReader(client)
	field := func(skipped int) []byte {
		r.Discard(skipped)
		size, _ := r.ReadByte()
		value := make([]byte, size)
		io.ReadFull(r, value)
		return value
	}
	field(1) // the methods
	client.Write([]byte{5, 2})
	user, password := field(1), field(0)
	client.Write([]byte{1, 0})
	host := field(4)
	var port uint16
	binary.Read(r, binary.BigEndian, &port)
	appendLine(logPath, fmt.Sprintf("parent: CONNECT %s:%d %s:%s", host, port, user, password))
	server, err := net.Dial("tcp", origin)
	if err != nil {
		return
	}
	defer server.Close()
	client.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
	go io.Copy(client, server)
	io.Copy(server, r)
}
