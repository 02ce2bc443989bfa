package vm

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"verbot/vm/internal/channel"
)

func TestMain(m *testing.M) {
	// vfkit is given no environment, so its stand-in knows itself by name.
	if filepath.Base(os.Args[0]) == "vfkit" {
		fmt.Fprintln(os.Stderr, playVfkit())
		os.Exit(1)
	}
	m.Run()
}

// The forms that vfkit's manual gives, for the devices that a machine may have. A network device is not among them.
var (
	bootloaderForm = regexp.MustCompile(`^linux,kernel=/[^,"]+,initrd=/[^,"]+,cmdline="[^"]*"$`)
	deviceForm     = regexp.MustCompile(
		`^(?:virtio-rng|virtio-blk,path=/[^,]+|virtio-fs,sharedDir=/[^,]+,mountTag=\w+|virtio-vsock,port=\d+,socketURL=(/[^,]+),listen)$`,
	)
)

// playVfkit runs until it is killed, as a machine does that has lost its host.
func playVfkit() error {
	var link, home string
	flags := flag.NewFlagSet("vfkit", flag.ExitOnError)
	flags.Uint("cpus", 1, "")
	flags.Uint("memory", 512, "")
	level, uri, bootloader := flags.String("log-level", "info", ""), flags.String("restful-uri", "", ""), flags.String("bootloader", "", "")
	flags.Func("device", "", func(device string) error {
		parts := deviceForm.FindStringSubmatch(device)
		if parts == nil {
			return errors.New("no such device")
		}
		if path, ok := strings.CutPrefix(device, "virtio-blk,path="); ok {
			home = path
		}
		link += parts[1]
		return nil
	})
	_ = flags.Parse(os.Args[1:]) // it exits
	control := orPanic(url.ParseRequestURI(*uri))
	if flags.NArg() > 0 || !slices.Contains([]string{"debug", "info", "error"}, *level) || !bootloaderForm.MatchString(*bootloader) ||
		control.Scheme != "unix" || control.Host != "" {
		return fmt.Errorf("bad arguments: %q", os.Args)
	}
	if err := os.WriteFile(home, []byte(strings.Join(os.Args[1:], " ")), 0o600); err != nil {
		return err
	}
	listener := orPanic(net.Listen("unix", control.Path))
	go orPanic(channel.Guest(orPanic(net.Dial("unix", link)))).Serve(func(s *channel.Stream, _ netip.AddrPort) {
		agree(orPanic(channel.ReadRequest[agentRequest](s)), s)
	})
	var paused atomic.Bool
	http.HandleFunc("GET /vm/state", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"state":"VirtualMachineState%s"}`, map[bool]string{false: "Running", true: "Paused"}[paused.Load()])
	})
	http.HandleFunc("POST /vm/state", func(w http.ResponseWriter, r *http.Request) {
		var change struct{ State string }
		_ = json.NewDecoder(r.Body).Decode(&change) // it is then no state
		if change.State == "Pause" && !paused.Swap(true) || change.State == "Resume" && paused.Swap(false) {
			w.WriteHeader(http.StatusAccepted)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	return http.Serve(listener, nil)
}

func standInVfkit(t *testing.T) (dir string, m Machine) {
	dir = t.TempDir()
	m = Machine{
		Kernel: dir + "/a kernel", Initrd: dir + "/initrd", BaseDisk: dir + "/base", SystemDisk: dir + "/system", HomeDisk: dir + "/home",
		CPUs: 2, Memory: 1 << 30,
	}
	err := errors.Join(os.Symlink(orPanic(os.Executable()), dir+"/vfkit"), os.WriteFile(m.BaseDisk, []byte("base"), 0o600),
		os.WriteFile(m.HomeDisk, nil, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	clone, delay := cloneCommand, watchdogDelay
	cloneCommand, watchdogDelay = []string{"/bin/cp"}, 0
	t.Cleanup(func() { cloneCommand, watchdogDelay = clone, delay })
	return dir, m
}

func TestVfkitRunsPausesAndStops(t *testing.T) {
	_, m := standInVfkit(t)
	v, shared := &vfkit{}, t.TempDir()
	g := orPanic(boot(t.Context(), v, Spec{Mounts: []Mount{{Path: "/elsewhere", From: shared}}}, m))
	defer g.Close()
	args := string(orPanic(os.ReadFile(m.HomeDisk)))
	for _, want := range []string{
		"--cpus 2 --memory 1024 ", "path=" + m.SystemDisk + " --device virtio-blk,path=" + m.HomeDisk, "sharedDir=" + shared + ",",
		vsockOption + "=1024",
	} {
		if !strings.Contains(args, want) || strings.Contains(args, "virtio-net") {
			t.Errorf("want %q and no network in: %s", want, args)
		}
	}
	if got := string(orPanic(os.ReadFile(m.SystemDisk))); got != "base" {
		t.Errorf("the system disk holds %q", got)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", v.dir+"/control")
		}}}
	for _, state := range []string{"Paused", "Paused", "Running", "Running"} {
		err := map[string]func() error{"Paused": g.Pause, "Running": g.Resume}[state]()
		if err != nil || !isInState(client, "VirtualMachineState"+state) {
			t.Errorf("it is not %s: %v", state, err)
		}
	}
	group := v.group
	g.Close()
	if err := syscall.Kill(-group, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("a process is left: %v", err)
	}
	if _, err := os.Stat(v.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the sockets are left: %v", err)
	}
}

func TestTheWatchdogEndsVfkit(t *testing.T) {
	_, m := standInVfkit(t)
	v := &vfkit{}
	defer orPanic(boot(t.Context(), v, Spec{}, m)).Close()
	v.watchdogPipe.Close()
	select {
	case <-v.ended:
	case <-time.After(time.Minute):
		t.Fatal("vfkit outlives its host")
	}
	if _, err := os.Stat(v.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the sockets are left: %v", err)
	}
}

func TestVfkitRefusesAPathThatWouldBeAnOption(t *testing.T) {
	dir, m := standInVfkit(t)
	shared := orPanic(os.MkdirTemp(dir, "a,mountTag=b"))
	_, err := boot(t.Context(), &vfkit{}, Spec{Mounts: []Mount{{Path: shared}}}, m)
	if err == nil || !strings.Contains(err.Error(), "rename that folder") {
		t.Error(err)
	}
}
