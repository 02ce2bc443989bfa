package dockerconfig

import (
	"os"
	"strings"
	"testing"

	"verbot/internal/host/hostcmd"
	"verbot/protocols"
)

func TestRead(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "PATH"} {
		t.Setenv(name, dir)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	err := os.WriteFile(dir+"/docker-credential-lab", []byte("#!/bin/sh\necho '{\"Secret\":\"helped\"}'"), 0o700)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ hosts, config, want string }{
		{"a,b", `"auths":{"a":ONE}`, "first"},
		{"a,b", `"auths":{"a":ONE,"b":TWO}`, "one credential per registry"},
		{"a,b", `"auths":{"b":TWO}`, "one credential per registry"},
		{"a", `"auths":{"a:5000":ONE}`, "not set"},
		{"a:443", `"auths":{"a:5000":ONE}`, "not set"},
		{"localhost:5000", `"auths":{"127.0.0.1:5000":ONE}`, "first"},
		{"docker.io,auth.docker.io", `"auths":{"https://index.docker.io/v1/":ONE}`, "first"},
		{"a", `"auths":{"a/team":ONE}`, "first"},
		{"a", `"auths":{"a/team":TWO,"a/v2/":ONE}`, "first"},
		{"a", `"auths":{"a/team":ONE,"a/other":TWO}`, "different logins"},
		{"a", `"auths":{"a":ONE},"credsStore":"lab"`, "helped"},
		{"a", `"auths":{"a":ONE},"credsStore":"lab","credHelpers":{"a":""}`, "first"},
		{"a", `"auths":{"a":{"auth":"dTpmaXJzdA"}}`, "first"},
		{"a", `"auths":{"a":{"auth":"dTpmaXJz!A"}}`, "not in base64"},
	} {
		config := strings.NewReplacer("ONE", `{"auth":"dTpmaXJzdA=="}`, "TWO", `{"password":"second"}`).Replace(c.config)
		if err := os.WriteFile(dir+"/config.json", []byte("{"+config+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		v, err := Source{strings.Split(c.hosts, ","), new(hostcmd.Runner)}.Read(t.Context())
		if v.Secret.Reveal() != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s in %s: got %q, %v", c.hosts, c.config, v.Secret.Reveal(), err)
		}
	}
}

func TestALoginIsForOnePort(t *testing.T) {
	for to, want := range map[protocols.Endpoint]bool{
		{Host: "a", Port: 443}: true, {Host: "a", Port: 5000}: false, {Host: "b", Port: 443}: false,
	} {
		if got := (Source{Registries: []string{"a", "b"}}).IsFor(to); got != want {
			t.Errorf("%s: got %v", to, got)
		}
	}
}
