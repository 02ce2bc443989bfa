//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testca"
	"verbot/internal/testutil/testissuer"
)

// issuer starts https://issues.example.test/mcp, which wants a login, at $ISSUER. It notes what happens in
// $WORK/issuer.log, and $WORK/lab.rules routes there. A script steers it at $STEER: /expire ends the access
// token, /end the login, and /lifetime/SECONDS sets the life of the next access token.
func issuer(ts *testscript.TestScript, _ bool, _ []string) {
	work := ts.Getenv("WORK")
	appendLine(work+"/issuer.log", "")
	tools := mcp.NewServer(&mcp.Implementation{Name: "issues"}, nil)
	i := &testissuer.Issuer{
		Log: func(line string) { appendLine(work+"/issuer.log", line) },
		MCP: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools },
			&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}),
	}
	cert := testca.New()
	server := httptest.NewUnstartedServer(i)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	server.StartTLS()
	ts.Defer(server.Close)

	controls := http.NewServeMux()
	controls.HandleFunc("/expire", func(http.ResponseWriter, *http.Request) { i.Expire() })
	controls.HandleFunc("/end", func(http.ResponseWriter, *http.Request) { i.End() })
	controls.HandleFunc("/lifetime/{seconds}", func(_ http.ResponseWriter, r *http.Request) {
		seconds, _ := strconv.Atoi(r.PathValue("seconds"))
		i.SetLifetime(seconds)
	})
	steer := httptest.NewServer(controls)
	ts.Defer(steer.Close)

	ts.Setenv("ISSUER", server.Listener.Addr().String())
	ts.Setenv("STEER", steer.URL)
	rules := ts.ReadFile(work+"/lab.rules") +
		fmt.Sprintf("set upstream-ca issuer-ca.pem\nroute issues.example.test %s\n", server.Listener.Addr())
	ts.Check(os.WriteFile(work+"/lab.rules", []byte(rules), 0o644))
	ts.Check(os.WriteFile(work+"/issuer-ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}), 0o644))
}
