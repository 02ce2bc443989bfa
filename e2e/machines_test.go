//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"verbot/internal/testutil/testdeps"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

const imagesVariable = "VERBOT_TEST_IMAGES"

// These scripts run in a virtual machine. Those of testdata/scripts also run in namespaces.
var (
	machineScripts = []string{"machines/disks", "machines/records", "scripts/tripwire", "scripts/select", "scripts/owners"}
	// Emulation makes each of these take from 20 seconds to some minutes.
	slowMachineScripts = []string{
		"machines/files", "machines/root", "scripts/mirror", "scripts/reload", "scripts/terminal", "scripts/kubectl", "scripts/agents",
	}
)

func TestMachines(t *testing.T) {
	t.Parallel()
	names := machineScripts
	if testdeps.All() {
		names = slices.Concat(names, slowMachineScripts)
	}
	var files []string
	for _, name := range names {
		files = append(files, "testdata/"+name+".txt")
	}
	runScripts(t, testscript.Params{Files: files, Setup: inMachine(t)})
}

func TestMeasureMachines(t *testing.T) {
	if !*measure {
		t.Skip("this is a benchmark; add -measure")
	}
	runScripts(t, testscript.Params{Dir: "testdata/measure/machines", Setup: inMachine(t)})
}

// inMachine has each workspace of a script be an emulated machine, by way of lab.rules.
func inMachine(t *testing.T) func(*testscript.Env) error {
	images := os.Getenv(imagesVariable)
	if images == "" && os.Getenv("CI") != "" {
		t.Fatal("QEMU or mmdebstrap is not installed")
	} else if images == "" {
		t.Skip("QEMU or mmdebstrap is not installed; make test installs them")
	}
	return func(env *testscript.Env) error {
		home := env.WorkDir + "/verbot"
		return errors.Join(setUp(env), os.Mkdir(home, 0o700), os.Symlink(images, home+"/images"),
			os.WriteFile(env.WorkDir+"/lab.rules", []byte("set isolation vm\nset accel tcg\nset cpus 1\nset memory 768MiB\n"), 0o644))
	}
}

// buildImage builds the guest and its image, as the user whom the tests run as, and returns the folder of images.
// That is kept from run to run. It has to be done first, since it takes the network.
func buildImage(bin string, uid, gid int) (string, error) {
	wanted, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	_, noQEMU := exec.LookPath("qemu-img")
	_, noBuilder := exec.LookPath("mmdebstrap")
	pattern := regexp.MustCompile(wanted)
	if noQEMU != nil || noBuilder != nil || !pattern.MatchString("TestMachines") && !pattern.MatchString("TestMeasureMachines") {
		return "", nil
	}
	guest := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin+"/verbot-guest", "../cmd/verbot-guest")
	guest.Env, guest.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	home := "/var/tmp/verbot-test-images-" + strconv.Itoa(os.Geteuid())
	if err := errors.Join(guest.Run(), os.MkdirAll(home, 0o700), os.Chown(home, uid, gid)); err != nil {
		return "", err
	}
	build := exec.Command(bin+"/verbot", "image", "build", "--policy", filepath.Join(bin, "../testdata/machines/image.rules"))
	build.Dir, build.Env = bin, append(os.Environ(), "VERBOT_HOME="+home, "HOME="+home, "PATH="+toolPath(), "TMPDIR=/tmp")
	if uid != os.Geteuid() {
		build.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the image: %w\n%s", err, out)
	}
	return home + "/images", nil
}

// processes returns the ids of the script's own processes whose command line matches.
func processes(pattern string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); regexp.MustCompile(pattern).Match(line) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// machineHolds memory|disks WORKSPACE TEXT searches all of a running machine's memory or disks.
func machineHolds(ts *testscript.TestScript, neg bool, args []string) {
	dir := ts.Getenv("VERBOT_HOME") + "/workspaces/" + args[1] + "/"
	paths, _ := filepath.Glob(dir + "*.img")
	base, _ := filepath.Glob(ts.Getenv("VERBOT_HOME") + "/images/*/system.img")
	paths = append(paths, base...)
	if args[0] == "memory" {
		paths = nil
		for _, pid := range processes(`^[^\x00]*qemu-system.*` + regexp.QuoteMeta(dir)) {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
			for _, path := range open {
				if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:memory-backend") {
					paths = append(paths, path)
				}
			}
		}
	}
	if len(paths) == 0 {
		ts.Fatalf("workspace %s has no %s to search", args[1], args[0])
	}
	found := false
	for _, path := range paths {
		found = found || sparseHolds(ts, path, []byte(args[2]))
	}
	if found == neg {
		ts.Fatalf("%q found in %v: %t", args[2], paths, found)
	}
}

func sparseHolds(ts *testscript.TestScript, path string, text []byte) bool {
	f, err := os.Open(path)
	ts.Check(err)
	defer f.Close()
	buf := make([]byte, 1<<20)
	for at, err := f.Seek(0, unix.SEEK_DATA); err == nil; at, err = f.Seek(at+int64(len(buf)-len(text)), unix.SEEK_DATA) {
		n, err := f.ReadAt(buf, at)
		if err != io.EOF {
			ts.Check(err)
		}
		if bytes.Contains(buf[:n], text) {
			return true
		}
	}
	return false
}
