//go:build linux

// Package dist tests what users install: the packages, go install, the Containerfile and the CI job.
package dist

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"verbot/internal/testutil/testdeps"
	"verbot/vm"
)

func TestInstalled(t *testing.T) {
	testdeps.Slow(t)
	for _, name := range []string{"dpkg-deb", "dpkg-shlibdeps", "make", "git", "curl", "man"} {
		testdeps.Program(t, name)
	}
	checkout, built := clone(t), publicDir(t)
	sh(t, checkout, `make dist && mv dist/* "$1" && GOBIN="$1/go/bin" go install ./cmd/...`, built)
	buildAsContainerfile(t, checkout, built+"/image")
	check(t, os.RemoveAll(checkout))
	tarball := built + "/verbot-" + tag + "-linux-" + runtime.GOARCH + ".tar.gz"
	deb := built + "/verbot_1.2.0~rc1_" + runtime.GOARCH + ".deb"

	t.Run("go install", func(t *testing.T) { refuses(t, built+"/go", inWorkspace) })
	t.Run("Containerfile", func(t *testing.T) { refuses(t, built+"/image/usr/local", behindProxy) })
	t.Run("CI job", func(t *testing.T) { runJob(t, built+"/go") })

	t.Run("tarball", func(t *testing.T) {
		prefix := publicDir(t)
		sh(t, prefix, `umask 022; tar -xzf "$1" --strip-components=1`, tarball)
		refuses(t, prefix, inWorkspace)
		isComplete(t, prefix, "site-functions")
		contains(t, read(t, prefix+"/share/verbot/apparmor"), printedProfile(t, "/usr/local/bin/verbot"))
	})

	t.Run("deb", func(t *testing.T) {
		contains(t, sh(t, built, `dpkg-deb --field "$1"`, deb), "Version: 1.2.0~rc1\n", "Depends: libc6 (>= ", "ca-certificates",
			"qemu-utils")
		for line := range strings.Lines(sh(t, built, `dpkg-deb --contents "$1"`, deb)) {
			if !regexp.MustCompile(`^.rw.r-.r-. root/root `).MatchString(line) {
				t.Errorf("want a file that all can read and only root can write: %s", line)
			}
		}
		root := publicDir(t)
		link := root + "/etc/apparmor.d/verbot"
		linked := func() bool { _, err := os.Lstat(link); return err == nil }
		write(t, root+"/etc/apparmor.d/abi/3.0", "", 0o644)
		dpkg(t, root, "--install", deb)
		refuses(t, root+"/usr", inWorkspace)
		isComplete(t, root+"/usr", "vendor-completions")
		contains(t, dpkg(t, root, "--status", "verbot"), "install ok installed", "Conffiles:\n /etc/verbot/apparmor ")
		if linked() {
			t.Error("an AppArmor that does not know userns was given the profile")
		}

		write(t, root+"/etc/apparmor.d/abi/4.0", "", 0o644)
		dpkg(t, root, "--install", deb)
		contains(t, read(t, link), printedProfile(t, "/usr/bin/verbot"))
		dpkg(t, root, "--remove", "verbot")
		if linked() {
			t.Error("the profile outlasts the package")
		}

		write(t, link, "the user's own", 0o644)
		dpkg(t, root, "--install", deb)
		dpkg(t, root, "--purge", "verbot")
		contains(t, read(t, link), "the user's own")
		if left := sh(t, root, `find . -path '*verbot*'`); left != "./etc/apparmor.d/verbot\n" {
			t.Errorf("a purge leaves:\n%s", left)
		}
	})
}

// dpkg works on a system in root, which has no other package.
func dpkg(t *testing.T, root string, args ...string) string {
	t.Helper()
	return sh(t, root, `mkdir -p var/lib/dpkg/updates; touch var/lib/dpkg/status
		PATH=$PATH:/usr/sbin:/sbin dpkg --root="$PWD" --log=/dev/null --force-not-root,script-chrootless,depends,unsafe-io "$@"`, args...)
}

// Two ways to run the script in $CLIENT under ~/p.rules.
const (
	inWorkspace = `verbot run --policy ~/p.rules -- sh -ec "$CLIENT"`
	behindProxy = `cd /
		verbot proxy --policy ~/p.rules --listen 127.0.0.1:0 --env-file ~/proxy.env >&2 &
		trap 'kill $!; wait' EXIT
		until [ -e ~/proxy.env ]; do kill -0 $!; sleep 0.05; done
		. ~/proxy.env
		no_proxy= NO_PROXY= sh -ec "$CLIENT"`
)

// refuses checks that the verbot under a prefix lets a read through, and stops a write.
func refuses(t *testing.T, prefix, way string) {
	t.Helper()
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.Method)
		fmt.Fprintln(w, "a widget")
	}))
	defer server.Close()
	host := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)

	u := newUser(t, prefix)
	write(t, u.home+"/p.rules", "allow web "+host+" read-only\n", 0o644)
	out := u.sh(t, way, fmt.Sprintf("CLIENT=curl -sS -m 60 %s; curl -sSi -m 60 -X PUT %[1]s", "http://"+host+"/widget"))
	contains(t, out, "a widget", "HTTP/1.1 403", "verbot: refused web PUT /widget (write) by p.rules:1")
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(seen, []string{"GET"}) {
		t.Errorf("the server saw %v", seen)
	}
}

// isComplete checks what a package holds beside verbot.
func isComplete(t *testing.T, prefix, zshFolder string) {
	t.Helper()
	info, err := buildinfo.ReadFile(prefix + "/bin/verbot")
	check(t, err)
	contains(t, info.String(), "-X verbot/internal/cli.version="+tag)

	guest := read(t, prefix+"/lib/verbot/verbot-guest")
	program, err := elf.NewFile(strings.NewReader(guest))
	check(t, err)
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) ||
		!strings.Contains(guest, vm.Protocol) {
		t.Error("verbot-guest is not static, or speaks another protocol")
	}

	u := newUser(t, prefix)
	contains(t, u.sh(t, "man verbot-run verbot-trace-show", "MANWIDTH=200"), "verbot "+tag,
		"verbot run [flags] -- COMMAND...", "--policy", "--follow")
	contains(t, u.sh(t, `. "$SHARE/bash-completion/completions/verbot"; complete -p verbot`, "SHARE="+prefix+"/share"), "-F __start_verbot")
	contains(t, read(t, prefix+"/share/zsh/"+zshFolder+"/_verbot"), "#compdef verbot")
	contains(t, read(t, prefix+"/share/fish/vendor_completions.d/verbot.fish"), "complete -c verbot")
	contains(t, read(t, prefix+"/share/doc/verbot/copyright"), "Apache License", "pg_query_go/v5: LICENSE", "yamux: LICENSE")
}

// printedProfile is the profile that verbot tells a user to write, for a verbot at path.
func printedProfile(t *testing.T, path string) string {
	t.Helper()
	found := regexp.MustCompile(`(?s)<<'END'\n(.*?\n)END\n`).FindStringSubmatch(read(t, repository+"/vm/explain.go"))
	if found == nil {
		t.Fatal("vm/explain.go has no profile")
	}
	return fmt.Sprintf(found[1], path)
}

// buildAsContainerfile runs the Containerfile's make command, and copies into root what its last stage takes of the result.
func buildAsContainerfile(t *testing.T, checkout, root string) {
	t.Helper()
	file := read(t, checkout+"/Containerfile")
	contains(t, file, fmt.Sprintf("\nUSER %d:%[1]d\n", userID), "\nENTRYPOINT [\"verbot\"]\n")
	steps := regexp.MustCompile(`(?s)\nRUN (make [^\n]*).*\nCOPY --from=build /src/(\S+) (\S+)`).FindStringSubmatch(file)
	if steps == nil {
		t.Fatal("the Containerfile does not run make and copy the result")
	}
	sh(t, checkout, `VERSION=$1; `+steps[1]+`; install -D "$2" "$3"`, tag, steps[2], root+steps[3])
}

// runJob runs the steps of the example job that have an id, with an agent that writes down its task and its key.
func runJob(t *testing.T, prefix string) {
	t.Helper()
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ ID, Run string } }
	}
	check(t, yaml.Unmarshal([]byte(read(t, repository+"/deploy/ci/github-actions.yml")), &workflow))
	write(t, prefix+"/bin/claude", "#!/bin/sh\necho \"$(cat) with the key $ANTHROPIC_API_KEY\" >notes\n", 0o755)

	const key, task = "a-made-up-key-for-the-example-job", `--fix "it" $(all)`
	u := newUser(t, prefix)
	commit := u.sh(t, "git init -q; git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m Start; "+
		"git rev-parse HEAD")
	for _, step := range workflow.Jobs["agent"].Steps {
		if step.ID != "" {
			u.sh(t, step.Run, "RUNNER_TEMP="+u.home, "GITHUB_SHA="+strings.TrimSpace(commit), "ANTHROPIC_API_KEY="+key, "TASK="+task)
		}
	}
	patch := read(t, u.home+"/changes.patch")
	if !regexp.MustCompile(regexp.QuoteMeta("\n+"+task)+` with the key \S`).MatchString(patch) || strings.Contains(patch, key) ||
		strings.Count(patch, "diff --git") != 1 {
		t.Errorf("want one new file, with the task and a placeholder:\n%s", patch)
	}
	_, err := os.Stat(u.home + "/trace.jsonl")
	check(t, err)
}

func TestMakeTellsTheParserOfTheSDK(t *testing.T) {
	testdeps.Program(t, "make")
	for _, c := range []struct{ system, header, flags, want string }{
		{"Darwin", "char *strchrnul(const char *, int);", "", "-O2 -g -DHAVE_STRCHRNUL,15.4\n"},
		{"Darwin", "char *strchrnul(const char *, int);", "-O1", "-O1 -DHAVE_STRCHRNUL,15.4\n"},
		{"Darwin", "char *strchr(const char *, int);", "", ",\n"},
		{"Linux", "char *strchrnul(const char *, int);", "", ",\n"},
	} {
		dir := t.TempDir()
		write(t, dir+"/usr/include/_string.h", c.header, 0o644)
		for name, answer := range map[string]string{"uname": c.system, "xcrun": dir, "go": "$CGO_CFLAGS,$MACOSX_DEPLOYMENT_TARGET"} {
			write(t, dir+"/"+name, "#!/bin/sh\necho \""+answer+"\"\n", 0o755)
		}
		if got := sh(t, repository, `PATH=$1:$PATH CGO_CFLAGS=$2 make -s build`, dir, c.flags); got != c.want {
			t.Errorf("%+v: go is given %q", c, got)
		}
	}
}
