package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/wire"
)

func newHypervisor() hypervisor { return &qemu{} }

// qemu runs QEMU and its file server in namespaces like those of any guest, with no network. So the guards are
// the same mounts as there, a flaw in either program yields no more than such a guest has, and both end with verbot.
type qemu struct {
	jail       *namespaces
	fileServer *Process
	monitor    *qmpClient
	link       *net.UnixConn // to the guest
}

// A board is QEMU's machine for an architecture.
type board struct {
	program, debianPackage, machine, console, emulatedCPU string
}

// The features that an emulated processor goes without are those that slow it most.
var boards = map[string]board{
	"amd64": {"qemu-system-x86_64", "qemu-system-x86", "q35,smm=off,smbus=off,sata=off", "ttyS0",
		"max,la57=off,pku=off,smap=off,smep=off,erms=off,fsrm=off,mpx=off"},
	"arm64": {"qemu-system-aarch64", "qemu-system-arm", "virt,gic-version=max", "ttyAMA0", "cortex-a72"},
}

// The programs that a machine needs.
type programs struct{ qemu, qemuImg, virtiofsd string }

func findPrograms(spec Spec, b board) (programs, error) {
	p := programs{
		findProgram(spec, b.program), findProgram(spec, "qemu-img"),
		findProgram(spec, "virtiofsd", "/usr/libexec", "/usr/lib", "/usr/lib/qemu"),
	}
	var missing, packages []string
	for _, need := range [][3]string{
		{p.qemu, b.program, b.debianPackage}, {p.qemuImg, "qemu-img", "qemu-utils"}, {p.virtiofsd, "virtiofsd", "virtiofsd"},
	} {
		if need[0] == "" {
			missing = append(missing, need[1])
			packages = append(packages, need[2])
		}
	}
	if missing != nil {
		return p, fmt.Errorf("it needs %s; on Debian or Ubuntu, run: sudo apt-get install %s (up to Debian 12 and Ubuntu 22.04, "+
			"leave out virtiofsd, which comes with QEMU)",
			strings.Join(missing, ", "), strings.Join(packages, " "))
	}
	return programs{hostpath.Real(p.qemu), hostpath.Real(p.qemuImg), hostpath.Real(p.virtiofsd)}, nil
}

func (q *qemu) check(spec Spec) error {
	b, ok := boards[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there are no virtual machines for %s", runtime.GOARCH)
	}
	_, err := findPrograms(spec, b)
	return err
}

func (q *qemu) start(_ context.Context, l launchConfig) (io.ReadWriteCloser, sharedFolders, error) {
	b := boards[runtime.GOARCH]
	p, err := findPrograms(l.spec, b)
	if err != nil {
		return nil, sharedFolders{}, err
	}
	useKVM, err := chooseKVM(l.Machine)
	if err != nil {
		return nil, sharedFolders{}, err
	}
	err = createIfMissing(l.SystemDisk, func(path string) *exec.Cmd {
		return exec.Command(p.qemuImg, "create", "-q", "-f", "qcow2", "-F", "raw", "-b", l.BaseDisk, path)
	})
	if err != nil {
		return nil, sharedFolders{}, err
	}
	jail, shares := jailFor(l, p, useKVM)
	q.jail, err = prepare(nil, true).finish(jail)
	if err != nil {
		return nil, shares, err
	}
	files, err := q.serveFiles(p.virtiofsd, l.log)
	if err != nil {
		return nil, shares, err
	}
	defer files.Close()
	link, theirLink, err := wire.SocketPair()
	if err != nil {
		return nil, shares, err
	}
	q.link = link
	control, theirControl, err := wire.SocketPair()
	if err == nil {
		q.monitor = newQMPClient(control, func() {
			if useKVM {
				l.Notice("KVM has stopped the virtual machine; if it does not work on this host, put set accel tcg in the policy")
			}
			link.Close()
		})
		_, err = q.run(append([]string{p.qemu}, qemuArguments(l.Machine, b, useKVM)...), l.log, theirLink, theirControl, files, l.lock)
	}
	wire.Close(theirLink, theirControl)
	if err != nil {
		return nil, shares, errors.Join(err, link.Close())
	}
	return link, shares, nil
}

// jailFor returns the namespaces in which the programs run, and how the guest finds its mounts.
func jailFor(l launchConfig, p programs, useKVM bool) (Spec, sharedFolders) {
	jail := Spec{Home: "/", Guards: toExportPaths(l.spec.Guards), Mounts: []Mount{
		{Path: l.Kernel}, {Path: l.Initrd}, {Path: l.BaseDisk}, {Path: l.SystemDisk, Writable: true}, {Path: l.HomeDisk, Writable: true},
	}}
	if useKVM {
		jail.Mounts = append(jail.Mounts, Mount{Path: kvmDevice, Writable: true})
	}
	for _, program := range []string{p.qemu, p.virtiofsd} {
		if prefix := filepath.Join(program, "../.."); !hostpath.Within(program, systemDirs...) {
			jail.Mounts = append(jail.Mounts, Mount{Path: program}, Mount{Path: prefix + "/lib"}, Mount{Path: prefix + "/share/qemu"})
		}
	}
	// The jail needs only the files that guards show in place of hidden ones.
	jail.Files = slices.DeleteFunc(slices.Clone(l.spec.Files), func(f File) bool { return !hostpath.Within(f.Path, verbotDir) })
	shares := sharedFolders{Tags: []string{shareTag}}
	for _, m := range l.spec.Mounts {
		jail.Mounts = append(jail.Mounts, Mount{Path: exportDir + m.Path, From: cmp.Or(m.From, m.Path), Writable: m.Writable})
		shares.Mounts = append(shares.Mounts, Mount{Path: m.Path, From: shareTag + m.Path, Writable: m.Writable})
	}
	return jail, shares
}

// run starts a program in the jail. It finds the files from descriptor 3 on.
func (q *qemu) run(args []string, log *os.File, files ...*os.File) (*Process, error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	return q.jail.Run(Command{Args: args, Dir: "/", Stdio: [3]*os.File{nothing, log, log}, extra: files})
}

// qemuArguments expects the link at descriptor 3, the monitor at 4 and the file server at 5.
func qemuArguments(m Machine, b board, useKVM bool) []string {
	accel, cpu := "tcg", b.emulatedCPU
	if useKVM {
		accel, cpu = "kvm", "host"
	}
	path := strings.NewReplacer(",", ",,").Replace
	megabytes := strconv.FormatInt(m.Memory>>20, 10) + "M"
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", b.machine + ",memory-backend=memory", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(m.CPUs),
		"-m", megabytes, "-object", "memory-backend-memfd,id=memory,share=on,size=" + megabytes, // virtiofsd reads and writes it
		"-kernel", m.Kernel, "-initrd", m.Initrd, "-append", kernelOptions + " console=" + b.console,
		"-serial", "stdio",
		"-chardev", "socket,id=link,fd=3", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link,nr=1",
		"-chardev", "socket,id=monitor,fd=4", "-mon", "chardev=monitor,mode=control",
		"-chardev", "socket,id=files,fd=5", "-device", "vhost-user-fs-pci,chardev=files,queue-size=1024,tag=" + shareTag,
		// The base is named again, since the folder that the disk remembers may have been moved.
		"-drive", "if=none,id=system,format=qcow2,discard=unmap,werror=report,file=" + path(m.SystemDisk) +
			",backing.driver=raw,backing.file.filename=" + path(m.BaseDisk),
		"-device", "virtio-blk-pci,drive=system",
		"-drive", "if=none,id=home,format=raw,discard=unmap,werror=report,file=" + path(m.HomeDisk), "-device", "virtio-blk-pci,drive=home",
	}
}

func (q *qemu) setPaused(paused bool) error {
	if paused {
		return errors.Join(q.monitor.execute("stop"), q.wakeOnExit())
	}
	return errors.Join(q.monitor.execute("cont"), q.jail.do(initRequest{Op: opWakeOnExit}))
}

func (q *qemu) guard(guards []Guard) error { return q.jail.Guard(toExportPaths(guards)) }

func (q *qemu) stopFileServer() error { return q.fileServer.Signal(syscall.SIGSTOP) }

func (q *qemu) stop() {
	if q.jail != nil {
		q.jail.Close()
	}
	if q.monitor != nil {
		q.monitor.conn.Close()
	}
}
