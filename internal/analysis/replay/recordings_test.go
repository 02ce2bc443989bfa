package replay_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/internal/analysis/replay"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const kubeconfig = `{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
"clusters":[{"name":"c","cluster":{"server":"https://k8s.example.test:6443"}}],"users":[{"name":"u","user":{"token":"t"}}]}`

func TestRecordings(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	npm := filepath.Join(t.TempDir(), "npm") // which the preset asks for the registry
	must(0, os.WriteFile(npm, []byte("#!/bin/sh\necho '{\"registry\":\"https://npm.example.test/api/packages/lab/npm/\"}'"), 0o700))
	t.Setenv("PATH", filepath.Dir(npm))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("DATABASE_URL", "postgres://lab:p@db.example.test:5432/lab")
	for _, c := range []struct{ client, preset, credential, host string }{
		{client: "kubectl", preset: "k8s", credential: "credential c kubeconfig file=" + save(t, kubeconfig)},
		{client: "aws", preset: "aws", credential: "credential c aws hosts=aws.example.test"},
		{client: "psql", preset: "postgres", credential: "credential c postgres from=env:DATABASE_URL"},
		{client: "npm", preset: "npm"},
		// These presets have hosts of their own, which take the place of the recording's.
		{client: "git", preset: "github", host: "github.com"},
		{client: "skopeo", preset: "ghcr", host: "ghcr.io"},
	} {
		t.Run(c.client, func(t *testing.T) {
			path, got := "../../../testdata/recordings/"+c.client, new(strings.Builder)
			for _, mode := range []string{"read-only", "block-destructive", "ask-before-write"} {
				p := must(load(t, fmt.Sprintf("use %s %s\n%s", c.preset, mode, c.credential), false))
				fmt.Fprintln(got, "# use", c.preset, mode)
				for item, err := range replay.Read(t.Context(), path+".jsonl") {
					must(item, err)
					if c.host != "" {
						item.Record.Host = c.host
					}
					o := replay.Judge(p.Judge, item)
					fmt.Fprintln(got, strings.TrimSpace(fmt.Sprintf("%-9s %v %s", o.Verdict, o.Actions, o.Why)))
				}
			}
			if *update {
				must(0, os.WriteFile(path+".golden", []byte(got.String()), 0o600))
			}
			if got.String() != string(must(os.ReadFile(path+".golden"))) {
				t.Errorf("the verdicts differ from %s.golden; go test -update rewrites it:\n%s", path, got)
			}
		})
	}
}
