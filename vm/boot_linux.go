package vm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"verbot/internal/host/hostpath"

	"golang.org/x/sys/unix"
)

// The disks, in the order in which the hypervisor is given them.
const systemDevice, homeDevice = "/dev/vda", "/dev/vdb"

const resetAdvice = "to renew the system disk, run: verbot workspace reset"

// confinedID is the user and the group of commands that are not root.
const confinedID = 1000

// openLink loads the kernel's modules, and opens the link to the host.
func (a *agent) openLink() (io.ReadWriteCloser, error) {
	if err := unix.Mount("dev", "/dev", "devtmpfs", unix.MS_NOSUID, ""); err != nil {
		return nil, fmt.Errorf("mounting /dev: %w", err)
	}
	if err := loadModules(); err != nil {
		return nil, err
	}
	// The kernel hands the options that it does not know to its first process.
	if port, err := strconv.ParseUint(os.Getenv(vsockOption), 10, 32); err == nil {
		return dialHost(uint32(port))
	}
	port, err := awaitDevice("/dev/vport*p1")
	if err != nil {
		return nil, err
	}
	return os.OpenFile(port, os.O_RDWR, 0)
}

func loadModules() error {
	paths, _ := filepath.Glob("/modules/*.ko") // the pattern is valid, and the names are in the order for loading
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		err = unix.FinitModule(int(f.Fd()), "", 0)
		f.Close()
		if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENODEV) { // the latter is for another processor
			return fmt.Errorf("loading %s: %w", path, err)
		}
	}
	return nil
}

func awaitDevice(pattern string) (string, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if paths, _ := filepath.Glob(pattern); len(paths) > 0 { // the pattern is valid
			return paths[0], nil
		}
	}
	return "", fmt.Errorf("there is no %s", pattern)
}

// dialHost tries for a while, since the hypervisor may begin to listen only once the machine runs.
func dialHost(port uint32) (io.ReadWriteCloser, error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("opening a vsock: %w", err)
		}
		err = cmp.Or(unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_HOST, Port: port}), unix.SetNonblock(fd, true))
		if err == nil {
			return os.NewFile(uintptr(fd), "vsock"), nil
		}
		unix.Close(fd)
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("reaching the host by vsock: %w", err)
		}
	}
}

// boot makes the system disk the root, and sets up the same mounts, files and network as a guest in namespaces has.
func (a *agent) boot(req agentRequest) error {
	if err := cmp.Or(setClock(req.Time), unix.Sethostname([]byte(hostname))); err != nil {
		return err
	}
	if req.Confined {
		a.user = &syscall.Credential{Uid: confinedID, Gid: confinedID}
	}
	unix.Umask(0o022)
	if err := a.switchRoot(); err != nil {
		return fmt.Errorf("%w; %s", err, resetAdvice)
	}
	if err := a.mountAll(req); err != nil {
		return err
	}
	tuneKernel()
	var sockets []*os.File
	var err error
	a.network, sockets, err = buildNetwork(req.HostPorts)
	if err != nil {
		return err
	}
	_, err = serveRedirected(sockets, a.forward, a.resolve)
	return err
}

// diskMounter mounts a file system whose inode tables are left as they are, since zeroing them would fill the disk's file.
func (a *agent) diskMounter(device string) func() (int, error) {
	return func() (int, error) {
		if _, err := awaitDevice(device); err != nil {
			return -1, err
		}
		attributes := unix.MOUNT_ATTR_NOATIME
		if a.user != nil {
			attributes |= unix.MOUNT_ATTR_NOSUID
		}
		return newFS("ext4", attributes, "source", device, "noinit_itable", "", "discard", "", "commit", "2")
	}
}

func (a *agent) switchRoot() error {
	fd, err := a.diskMounter(systemDevice)()
	if err == nil {
		err = cmp.Or(unix.MoveMount(fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Fchdir(fd), unix.Chroot("."))
	}
	if err != nil {
		return fmt.Errorf("mounting the system disk: %w", err)
	}
	a.root = &rootFS{fd: fd, guarded: map[Guard]uint64{}}
	return a.root.mountAll([]mountStep{
		{path: "/dev", build: newMount("devtmpfs", writable)},
		{path: "/dev/pts", build: newMount("devpts", writable, "ptmxmode", "0666", "mode", "0620", "gid", "5")},
		{path: "/dev/shm", build: newMount("tmpfs", writable, "mode", "1777")},
		{path: "/proc", build: newMount("proc", writable|noDevNoExec)},
		{path: "/sys", build: newMount("sysfs", writable|noDevNoExec)},
		{path: "/sys/fs/cgroup", build: newMount("cgroup2", writable|noDevNoExec), optional: true},
		{path: "/run", build: newMount("tmpfs", writable, "mode", "0755")},
		{path: "/run/lock", build: newMount("tmpfs", writable, "mode", "1777")},
		{path: "/tmp", build: newMount("tmpfs", writable, "mode", "1777")},
	})
}

func (a *agent) mountAll(req agentRequest) error {
	a.layout, a.root.home = req.Layout, req.Layout.Home
	var shares []mountStep
	for _, tag := range req.Tags {
		shares = append(shares, mountStep{path: sharesDir + "/" + tag, build: newMount("virtiofs", writable, "source", tag)})
	}
	steps := []mountStep{{path: a.layout.Home, build: a.diskMounter(homeDevice)}}
	for _, m := range a.layout.Mounts {
		m.From = filepath.Join(sharesDir, m.From)
		steps = append(steps, bindStep(m))
	}
	if err := a.root.mountAll(shares); err != nil {
		return err
	}
	if err := a.root.mountAll(steps); err != nil {
		return err
	}
	for _, s := range shares { // these would bypass the guards that the guest applies
		if err := unix.Unmount(s.path, unix.MNT_DETACH); err != nil {
			return err
		}
	}
	if a.user != nil {
		if err := os.Chown(a.layout.Home, confinedID, confinedID); err != nil {
			return err
		}
	}
	if err := a.root.addLinksAndFiles(a.layout); err != nil {
		return fmt.Errorf("%w; %s", err, resetAdvice)
	}
	return a.root.guard(req.Guards)
}

// tuneKernel sets the limits that a distribution's init would. Failures are harmless.
func tuneKernel() {
	for name, value := range map[string]string{
		// What is written reaches the disk within seconds, since the machine can be ended at any time.
		"vm/dirty_expire_centisecs": "100", "vm/dirty_writeback_centisecs": "100",
		"fs/inotify/max_user_watches": "524288",
	} {
		_ = os.WriteFile("/proc/sys/"+name, []byte(value), 0)
	}
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 20})
}

// shutDown ends every process, and flushes the disks. It touches no shared folder, since the file server may be stopped. Errors are
// ignored, as there is nobody left to report them to.
func (a *agent) shutDown() {
	if a.layout.Home == "" {
		return
	}
	_ = unix.Kill(-1, unix.SIGKILL)
	disks := []string{a.layout.Home, "/"}
	for _, path := range disks {
		syncFS(path) // now, since unmounting the last shared folder waits for the file server, which may be stopped
	}
	var mounted []string
	for _, m := range a.layout.Mounts {
		mounted = append(mounted, m.Path)
	}
	for _, f := range a.layout.Files {
		mounted = append(mounted, f.Path)
	}
	slices.Sort(mounted)
	var last string
	for _, path := range mounted {
		if hostpath.Within(path, a.layout.Home) && (last == "" || !hostpath.Within(path, last)) {
			last = path
			_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		}
	}
	home := a.layout
	home.HomeDir = home.Home
	removeMountPoints(home)
	for _, path := range disks {
		syncFS(path)
		_ = unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_RDONLY, "") // which leaves no journal to replay
	}
}

// syncFS flushes the file system that a path lies on. It ignores errors, as shutDown does.
func syncFS(path string) {
	if f, err := os.Open(path); err == nil {
		_ = unix.Syncfs(int(f.Fd()))
		f.Close()
	}
}
