package mcphost

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"verbot/internal/host/hostcmd"
	"verbot/swap"
)

const initialize = "{\"id\":1,\n\"method\":\"initialize\"}"

// start serves a program that notes each line in the file that it returns, and answers it.
func start(t *testing.T) (h *Host, seen string, send func(method, token, session, body string) *http.Response) {
	h, err := Start(func(swap.Secret) {}, func(s string) { t.Error(s) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	seen = t.TempDir() + "/seen"
	program := &Program{
		Host: "a." + Domain, Runner: new(hostcmd.Runner),
		Command: `while read -r line; do echo "$line" >>` + seen + `; echo '{"id":1,"result":{}}'; done`,
	}
	h.Set([]*Program{program})
	roots := x509.NewCertPool()
	roots.AddCert(h.Certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: program.ServerName()}}}
	return h, seen, func(method, token, session, body string) *http.Response {
		r, _ := http.NewRequestWithContext(t.Context(), method, "https://"+h.Endpoint.String()+Path, strings.NewReader(body))
		r.Host, r.Header = "a."+Domain, http.Header{"Authorization": {"Bearer " + token}, sessionHeader: {session}}
		resp, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if method != http.MethodGet {
			io.Copy(io.Discard, resp.Body)
		}
		return resp
	}
}

func TestOnlyTheKeyStartsAProgram(t *testing.T) {
	_, seen, send := start(t)
	if status := send("POST", "guess", "", initialize).StatusCode; status != 403 {
		t.Errorf("without the key: %d", status)
	}
	send("POST", accessKey(), "", initialize)
	if got, _ := os.ReadFile(seen); string(got) != `{"id":1,"method":"initialize"}`+"\n" {
		t.Errorf("the program saw %q", got)
	}
}

func TestARequestReachesOnlyTheProgramOfItsOwnPolicy(t *testing.T) {
	h, seen, send := start(t)
	started := t.TempDir() + "/started"
	next := []*Program{{Host: "a." + Domain, Runner: new(hostcmd.Runner), Command: "touch " + started}}
	h.Add(next)
	send("POST", accessKey(), "", initialize)
	if got, _ := os.ReadFile(seen); len(got) == 0 {
		t.Error("during the switch, the old policy's request did not reach its program")
	}
	h.Set(next)
	if status := send("POST", accessKey(), "", initialize).StatusCode; status != 404 {
		t.Errorf("after the switch, the old policy's request got %d", status)
	}
	if _, err := os.Stat(started); err == nil {
		t.Error("the old policy's request started the new program")
	}
}

func TestSessionsAreBounded(t *testing.T) {
	h, _, send := start(t)
	open := func() string { return send("POST", accessKey(), "", initialize).Header.Get(sessionHeader) }
	idle, last := open(), ""
	for range maxSessions {
		last = open()
		if status := send("GET", accessKey(), last, "").StatusCode; status != 200 {
			t.Fatalf("a session within the limit: %d", status)
		}
	}
	if status := send("POST", accessKey(), idle, initialize).StatusCode; status != 404 {
		t.Errorf("the idle session did not make room: %d", status)
	}
	if open() != "" {
		t.Error("a session past the limit was opened")
	}
	h.Set([]*Program{{Host: "a." + Domain, Runner: new(hostcmd.Runner), Command: "cat"}})
	if status := send("POST", accessKey(), last, initialize).StatusCode; status != 404 {
		t.Errorf("a session outlasted its command: %d", status)
	}
}

func TestASecretIsMaskedInNestedJSON(t *testing.T) {
	scrub := scrubberOf(map[string]swap.Secret{"PASSWORD": swap.NewSecret(`tom&"jerry`)})
	for _, form := range []string{`tom&"jerry`, `tom&\"jerry`, `tom&\\\"jerry`, `tom\u0026\"jerry`, `tom\\u0026\\\"jerry`} {
		if got := scrub("it is " + form); strings.Contains(got, "jerry") {
			t.Errorf("%s gives %s", form, got)
		}
	}
}
