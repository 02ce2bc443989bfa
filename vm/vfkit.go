package vm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// The guest reaches the host at this vsock port, which it is told by this kernel option.
const (
	vsockPort   = "1024"
	vsockOption = "VERBOT_VSOCK"
)

// vfkit runs a machine in Apple's Virtualization framework, through the program of that name. The framework
// serves folders as they are, so the guest has to keep their guards.
type vfkit struct {
	// dir holds the sockets. A workspace's own folder may have too long a path for them.
	dir          string
	group        int
	ended        chan struct{}
	watchdogPipe *os.File
	watching     sync.WaitGroup
}

func findVfkit(spec Spec) (string, error) {
	if path := findProgram(spec, "vfkit", "/opt/homebrew/bin", "/usr/local/bin"); path != "" {
		return path, nil
	}
	return "", errors.New("it needs vfkit; run: brew install vfkit")
}

func (v *vfkit) check(spec Spec) error {
	_, err := findVfkit(spec)
	return err
}

func (v *vfkit) start(ctx context.Context, l launchConfig) (io.ReadWriteCloser, sharedFolders, error) {
	program, err := findVfkit(l.spec)
	if err != nil {
		return nil, sharedFolders{}, err
	}
	if l.Accel != BestAccel {
		l.Notice("set accel has no effect on this system")
	}
	// On APFS, this shares the blocks until they are written.
	err = createIfMissing(l.SystemDisk, func(path string) *exec.Cmd {
		return exec.Command(cloneCommand[0], append(cloneCommand[1:], l.BaseDisk, path)...)
	})
	if err != nil {
		return nil, sharedFolders{}, err
	}
	v.dir, err = os.MkdirTemp("/tmp", "verbot-")
	if err != nil {
		return nil, sharedFolders{}, err
	}
	args, shares, err := v.arguments(l)
	if err != nil {
		return nil, shares, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: v.dir + "/link"})
	if err != nil {
		return nil, shares, err
	}
	defer listener.Close() // so there is only ever one link
	if err := v.run(exec.Command(program, args...), l); err != nil {
		return nil, shares, err
	}
	go func() {
		select {
		case <-v.ended:
		case <-ctx.Done():
		}
		listener.Close()
	}()
	link, err := listener.Accept()
	if err != nil {
		return nil, shares, errors.New("it did not come up")
	}
	return link, shares, nil
}

// Tests change these.
var (
	cloneCommand  = []string{"/bin/cp", "-c"}
	watchdogDelay = flushGracePeriod
)

// run starts vfkit beside a watchdog, since macOS has no way to have a process end with its parent.
func (v *vfkit) run(cmd *exec.Cmd, l launchConfig) error {
	watched, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	v.watchdogPipe = pipe
	watchdog := exec.Command("/bin/sh", "-c", `read -r _; /bin/sleep "$1"; /bin/rm -rf "$2"; kill -KILL 0`, "sh",
		strconv.Itoa(int(watchdogDelay.Seconds())), v.dir)
	watchdog.Stdin = watched
	watchdog.Dir = "/"
	watchdog.Env = []string{}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := watchdog.Start(); err != nil {
		return err
	}
	v.group = watchdog.Process.Pid
	v.watching.Go(func() { _ = watchdog.Wait() }) // it is always killed
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.Stdout = l.log
	cmd.Stderr = l.log
	cmd.ExtraFiles = []*os.File{l.lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: v.group}
	if err := cmd.Start(); err != nil {
		return err
	}
	v.ended = make(chan struct{})
	go func() {
		defer close(v.ended)
		_ = cmd.Wait() // the closed link shows that it ended, and the log says why
	}()
	return nil
}

func (v *vfkit) arguments(l launchConfig) (args []string, shares sharedFolders, err error) {
	paths := []string{l.Kernel, l.Initrd, l.SystemDisk, l.HomeDisk}
	args = []string{
		"--cpus", strconv.Itoa(l.CPUs), "--memory", strconv.FormatInt(l.Memory>>20, 10), "--log-level", "error",
		"--restful-uri", "unix://" + v.dir + "/control", // some versions would else listen on a TCP port
		"--bootloader", fmt.Sprintf(`linux,kernel=%s,initrd=%s,cmdline="%s %s=%s"`,
			l.Kernel, l.Initrd, kernelOptions, vsockOption, vsockPort),
		"--device", "virtio-blk,path=" + l.SystemDisk, "--device", "virtio-blk,path=" + l.HomeDisk,
		"--device", "virtio-vsock,port=" + vsockPort + ",socketURL=" + v.dir + "/link,listen",
		"--device", "virtio-rng",
	}
	for i, m := range l.spec.Mounts {
		source := cmp.Or(m.From, m.Path)
		info, err := os.Stat(source)
		if err != nil {
			continue // as in namespaces
		} else if !info.IsDir() {
			return nil, shares, fmt.Errorf("%s is not a folder, and this system can share only folders", source)
		}
		m.From = "share" + strconv.Itoa(i)
		shares.Tags = append(shares.Tags, m.From)
		shares.Mounts = append(shares.Mounts, m)
		paths = append(paths, source)
		args = append(args, "--device", "virtio-fs,sharedDir="+source+",mountTag="+m.From)
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return strings.ContainsAny(path, `,"`) }); i >= 0 {
		return nil, shares, fmt.Errorf("vfkit cannot take %s, since it has a comma or a quote in it; rename that folder", paths[i])
	}
	return args, shares, nil
}

func (v *vfkit) setPaused(paused bool) error {
	state, result := "Resume", "VirtualMachineStateRunning"
	if paused {
		state, result = "Pause", "VirtualMachineStatePaused"
	}
	client := &http.Client{Timeout: shutDownTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", v.dir+"/control")
		},
	}}
	resp, err := client.Post(vfkitState, "application/json", strings.NewReader(`{"state":"`+state+`"}`))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	// The framework refuses to enter the state that it is in.
	if resp.StatusCode/100 != 2 && !isInState(client, result) {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 200)) // the status is enough without
		return fmt.Errorf("vfkit answers %s to %s: %s", resp.Status, state, body)
	}
	return nil
}

const vfkitState = "http://vfkit/vm/state"

func isInState(client *http.Client, state string) bool {
	resp, err := client.Get(vfkitState)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	var now struct{ State string }
	return json.NewDecoder(resp.Body).Decode(&now) == nil && now.State == state
}

func (v *vfkit) stop() {
	if v.group != 0 {
		_ = syscall.Kill(-v.group, syscall.SIGKILL) // the watchdog keeps the group until now
		v.group = 0                                 // the number may now go to another
	}
	v.watching.Wait()
	if v.ended != nil {
		<-v.ended
	}
	v.watchdogPipe.Close()
	_ = os.RemoveAll(v.dir) // it holds only dead sockets
}
