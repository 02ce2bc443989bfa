package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A run starts this program three or four times in turn, and each time every package is initialised.
// Ours leave their work for its first use, with sync.OnceValue.
func TestPackagesDoLittleAtStart(t *testing.T) {
	type cost struct{ bytes, allocations int }
	limit, limitOfOurs := cost{2500 << 10, 14_000}, cost{24 << 10, 300}
	exceeds := func(c, limit cost) bool { return c.bytes > limit.bytes || c.allocations > limit.allocations }

	cmd := exec.Command(os.Args[0], "-test.run=^$")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var total cost
	for line := range strings.Lines(string(out)) {
		var name, at, clock string
		var c cost
		if _, err := fmt.Sscanf(line, "init %s %s ms, %s ms clock, %d bytes, %d allocs",
			&name, &at, &clock, &c.bytes, &c.allocations); err != nil {
			continue
		}
		total = cost{total.bytes + c.bytes, total.allocations + c.allocations}
		if strings.HasPrefix(name, "verbot/") && exceeds(c, limitOfOurs) {
			t.Errorf("initialising %s takes %+v, and the limit is %+v", name, c, limitOfOurs)
		}
	}
	t.Logf("in all: %+v", total)
	if total.allocations == 0 || exceeds(total, limit) {
		t.Errorf("initialising all packages takes %+v, and the limit is %+v:\n%s", total, limit, out)
	}
}

func TestTestLibrariesAreNotLinked(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "verbot/cmd/verbot").Output()
	if err != nil {
		t.Fatal(err)
	}
	forTests := []string{
		"testing", "net/http/httptest", "verbot/internal/testutil/testca", "github.com/chromedp/", "github.com/rogpeppe/",
		"github.com/minio/",
		"github.com/distribution/", "google.golang.org/grpc", "k8s.io/apiserver", "k8s.io/client-go/kubernetes",
	}
	for name := range strings.FieldsSeq(string(out)) {
		if slices.ContainsFunc(forTests, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			t.Errorf("the program links %s", name)
		}
	}
}
