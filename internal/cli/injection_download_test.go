package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"verbot/internal/host/home"
	"verbot/internal/injection/classifier"
	"verbot/internal/testutil/testmodel"
)

func TestInjectionDownload(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/models/example/guard/revision/v2" {
			t.Errorf("asked for %s", r.URL)
		}
		http.NotFound(w, r)
	}))
	defer mirror.Close()
	state := t.TempDir()
	t.Setenv("HF_ENDPOINT", mirror.URL)
	t.Setenv("VERBOT_HOME", state)
	dir := classifier.DefaultDir(home.Dirs{State: state})
	if err := testmodel.Write(dir); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		dir + "\n":        {},
		"name a folder":   {"--repo", "example/guard"},
		"hub answers 404": {"--repo", "example/guard", "--revision", "v2", t.TempDir()},
	} {
		var said strings.Builder
		cmd := injectionDownloadCommand()
		cmd.SetArgs(args)
		cmd.SetOut(&said)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err != nil {
			said.WriteString(err.Error())
		}
		if !strings.Contains(said.String(), want) {
			t.Errorf("%q: got %q, want %q", args, &said, want)
		}
	}
}
