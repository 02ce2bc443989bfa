package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/internal/host/hostpath"
)

func TestAWritableShareCountsWhereverItStands(t *testing.T) {
	shared := hostpath.Real(t.TempDir())
	above := func(statement string) Loader { return loader(t, statement+"\nshare "+shared+" rw\n") }

	link := filepath.Join(shared, "link")
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Fatal(err)
	}
	for _, statement := range []string{"share " + link, "share " + link + " rw"} {
		_, err := above(statement).Load()
		if err == nil || !strings.Contains(err.Error(), "a link that a guest could have made") {
			t.Errorf("%s: %v", statement, err)
		}
	}

	write(t, shared+"/kubeconfig", kubeconfigText)
	p, err := above("credential c kubeconfig file=" + shared + "/kubeconfig").Load()
	if err != nil || len(p.files) != 2 {
		t.Errorf("a kubeconfig that a guest can write is not pinned: %v", err)
	}

	if err := os.WriteFile(shared+"/npm", []byte("#!/bin/sh\n: > "+shared+"/ran\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", shared)
	if _, err := above("use npm").Load(); err != nil || hostpath.Exists(shared+"/ran") {
		t.Errorf("a program that a guest can write has run on the host: %v", err)
	}
}
