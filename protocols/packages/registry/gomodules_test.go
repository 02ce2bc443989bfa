package registry

import (
	"os"
	"slices"
	"testing"

	"verbot/internal/host/home"
)

func TestAProjectsGoModulesAreFound(t *testing.T) {
	project, outside := t.TempDir(), t.TempDir()
	for name, content := range map[string]string{
		project + "/go.mod": "\ufeffmodule own.test/app\r\n\r\nfuture directive\r\n// see comment.test/x\r\nrequire (\r\n" +
			"\t\"a.test/a\" v1.0.0\r\n)\r\nreplace a.test/a => b.test/b v1.0.0\r\nreplace c.test/c => ../c\r\n",
		project + "/go.work":                     "go 1.26\nuse ./tools/gen\nreplace (\n\ta.test/a => work.test/w v1.0.0\n)\n",
		project + "/tools/gen/go.sum":            "sum.test/s v1.0.0/go.mod h1:x=\n",
		project + "/node_modules/x/go.mod":       "module npm.test/x\n",
		project + "/cache/lib@v1.0.0/sub/go.mod": "module cached.test/x\n",
		project + "/broken/go.mod":               "require (\n",
		outside + "/go.mod":                      "module outside.test/x\n",
	} {
		if err := home.WriteFile(name, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(outside+"/go.mod", project+"/tools/go.mod"); err != nil {
		t.Fatal(err)
	}
	want := []string{"a.test/a", "b.test/b", "own.test/app", "sum.test/s", "work.test/w"}
	if got := GoModules(project); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
