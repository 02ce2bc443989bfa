package packages

import (
	"os"
	"path/filepath"
	"testing"

	"verbot/firewall"
	"verbot/protocols/spec"
)

func TestSocketIsToldOfNoModuleThatTheGuestAdds(t *testing.T) {
	cfg := &spec.Config{
		Project: t.TempDir(), Firewall: firewall.New(firewall.NewTable(nil, firewall.Rule{}), nil),
		PolicyState: new(spec.State), WorkspaceState: new(spec.State),
	}
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(cfg.Project, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const known = "corp.test/lib v1.0.0 h1:x=\n"
	write("go.mod", "module app\n\nrequire corp.test/lib v1.0.0\n")
	write("go.sum", known)
	newDecoder(cfg) // as a workspace does before its guest starts
	write("go.sum", known+"evil.test/DATA v1.0.0 h1:x=\n")
	got := newChecker(cfg, "socket").Expected("golang")
	if len(got) != 1 || got[0].Name != "corp.test/lib" {
		t.Errorf("got %v", got)
	}
}
