//go:build linux

// Package e2e drives the real binary with real clients, by the scripts in testdata/scripts.
//
// The scripts run as a user who is not root, in a network namespace that has only loopback, so nothing
// that they send can leave the machine. The resolver there is ours, and notes every name that it is asked for.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"verbot/internal/testutil/testdeps"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	stageVariable   = "VERBOT_TEST_STAGE"
	corporaVariable = "VERBOT_TEST_CORPORA"
	dirVariable     = "VERBOT_TEST_DIR"
	// insideID is the user's id in the namespace, and outsideID stands in for root outside it.
	insideID, outsideID = 1000, 65534
)

func TestMain(m *testing.M) {
	var err error
	switch stage := os.Getenv(stageVariable); {
	case filepath.Base(os.Args[0]) == "fetch":
		err = fetch(os.Args[1])
	case filepath.Base(os.Args[0]) == "put-chunks":
		err = putChunks(os.Args[1], os.Args[2])
	case stage == "":
		flag.Parse()
		if testing.Short() {
			fmt.Println("skipped: these tests start servers, which -short leaves out")
			return
		}
		err = enterNamespace()
	case stage == "prepare":
		err = prepareNamespace()
	default:
		err = startResolver()
		if err == nil {
			os.Exit(m.Run())
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

// enterNamespace builds verbot, and runs the tests again from a folder that any user can read.
func enterNamespace() error {
	dir, err := os.MkdirTemp("/tmp", "verbot-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-ldflags=-s -w", fmt.Sprint("-race=", *raceBinary), "-o", dir+"/bin/verbot", "../cmd/verbot")
	build.Stderr = os.Stderr
	self, err := os.ReadFile("/proc/self/exe")
	if err := errors.Join(err, build.Run(), os.WriteFile(dir+"/bin/e2e.test", self, 0o755), os.Link(dir+"/bin/e2e.test", dir+"/bin/fetch"),
		os.Link(dir+"/bin/e2e.test", dir+"/bin/put-chunks"), os.CopyFS(dir+"/deploy", os.DirFS("../deploy")),
		os.CopyFS(dir+"/testdata", os.DirFS("../testdata")), os.WriteFile(dir+"/resolv.conf", []byte("nameserver 127.0.0.1\n"), 0o644),
		os.CopyFS(dir+"/docs", os.DirFS("../docs")), copyFile(dir+"/README.md", "../README.md"),
		os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = outsideID, outsideID
	}
	images, err := buildImage(dir+"/bin", uid, gid)
	if err != nil {
		return err
	}
	var args []string
	for _, arg := range os.Args[1:] {
		if !strings.HasPrefix(arg, "-test.testlogfile") && !strings.HasPrefix(arg, "-test.gocoverdir") { // in root's folders
			args = append(args, arg)
		}
	}
	cmd := exec.Command(dir+"/bin/e2e.test", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	corpora, _ := filepath.Abs("../../shared/corpora") // a test that finds none is skipped
	cmd.Env = []string{
		stageVariable + "=prepare", imagesVariable + "=" + images, corporaVariable + "=" + corpora, dirVariable + "=" + dir,
		"CI=" + os.Getenv("CI"), testdeps.AllVariable + "=" + os.Getenv(testdeps.AllVariable), "PATH=" + dir + "/bin:" + toolPath(),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: insideID, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: insideID, HostID: gid, Size: 1}},
		Credential:  &syscall.Credential{Uid: insideID, Gid: insideID, NoSetGroups: os.Geteuid() != 0},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN},

		GidMappingsEnableSetgroups: os.Geteuid() == 0,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the tests need user namespaces, as verbot does; see docs/isolation.md: %w", err)
	}
	return cmd.Wait()
}

// toolPath is the PATH of the scripts. Root's own tools are out of an ordinary user's reach.
func toolPath() string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if os.Geteuid() == 0 {
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return strings.HasPrefix(dir, "/root") })
	}
	return strings.Join(dirs, ":")
}

// prepareNamespace uses its capabilities, and starts the tests without them.
func prepareNamespace() error {
	runtime.LockOSThread()
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := errors.Join(
		netlink.LinkSetUp(lo),
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
		unix.Mount("resolv.conf", "/etc/resolv.conf", "", unix.MS_BIND, ""),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
		os.Setenv(stageVariable, "run"),
	); err != nil {
		return err
	}
	return unix.Exec(os.Args[0], os.Args, os.Environ())
}

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, testscript.Params{Dir: "testdata/scripts", Setup: setUp})
}

var raceBinary = flag.Bool("race-binary", false, "build verbot with the race detector, and fail a script in which it finds a race")

// failOnRaces has each of verbot's processes write its reports to a file, since some have no standard error that a script sees.
func failOnRaces(env *testscript.Env) {
	env.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+env.WorkDir+"/race")
	env.Defer(func() {
		reports, _ := filepath.Glob(env.WorkDir + "/race.*")
		for _, path := range reports {
			report, _ := os.ReadFile(path)
			env.T().Fatal(string(report))
		}
	})
}

var measure = flag.Bool("measure", false, "run the scripts that measure, which need some GiB of disk")

func TestMeasure(t *testing.T) {
	if !*measure {
		t.Skip("these are benchmarks; add -measure")
	}
	runScripts(t, testscript.Params{Dir: "testdata/measure", Setup: setUp})
}

func runScripts(t *testing.T, p testscript.Params) {
	p.Deadline = time.Now().Add(30 * time.Minute)
	p.Cmds = commands
	testscript.Run(t, p)
}

// commands are those that scripts have beside testscript's own. A file may add its own in an init function.
var commands = map[string]func(*testscript.TestScript, bool, []string){
	"serve": serve, "await": await, "need": need, "expand": expand, "freeport": freePort, "capture": capture, "listen": listen,
	"noleak": noLeak,
	"kube":   kube, "audit": audit, "minio": minio, "moto": moto, "gitea": gitea, "registry": registry,
	"accounts": accounts, "manual": manual,
	"postgres": postgres, "drive": drive, "regress": regress, "holds": machineHolds,
	"browser": browser, "onnxmodel": onnxModel, "question": question, "user": user,
	"mcpserver": mcpServer, "issuer": issuer, "subscription": subscription, "models": models,
}

// setUp starts each script in $WORK/project, which its files are unpacked beside.
func setUp(env *testscript.Env) error {
	env.Cd = env.WorkDir + "/project"
	env.Values[testKey{}] = env.T()
	for name, value := range map[string]string{
		"HOME": env.WorkDir + "/home", "VERBOT_HOME": env.WorkDir + "/verbot", "TERM": "xterm", "LANG": "C.UTF-8", "SHELL": "/bin/sh",
		"AWS_EC2_METADATA_DISABLED": "true", "REAL": realToken, "TESTDATA": os.Getenv(dirVariable) + "/testdata", "LOOKUPS": lookupLog,
		"TMUX_TMPDIR": env.WorkDir,
	} {
		env.Setenv(name, value)
	}
	if *raceBinary {
		failOnRaces(env)
	}
	env.Defer(func() { // a script that fails does not get to end its tmux servers
		sockets, _ := filepath.Glob(env.WorkDir + "/tmux-*/*")
		for _, socket := range sockets {
			exec.Command("tmux", "-S", socket, "kill-server").Run()
		}
	})
	return errors.Join(os.WriteFile(env.WorkDir+"/lab.rules", []byte("set isolation namespaces\n"), 0o644), os.MkdirAll(env.Cd, 0o755),
		os.MkdirAll(env.WorkDir+"/home", 0o755))
}
