package vm

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// virtiofsdCapabilities are those that virtiofsd requires. They reach only the user's own files, and lift no guard.
const virtiofsdCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_SETGID |
	1<<unix.CAP_SETUID | 1<<unix.CAP_MKNOD | 1<<unix.CAP_SETFCAP | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SYS_CHROOT

// confineThread drops the privileges of the calling thread, and so of each process that it starts.
func confineThread(forHypervisor bool) error {
	isRoot := os.Geteuid() == 0
	var kept uint32
	switch {
	case forHypervisor:
		kept = virtiofsdCapabilities
	case isRoot:
		// Root's tar and cpio expect to write into a read-only folder. This reaches only root's own files, and lifts no guard.
		kept = 1 << unix.CAP_DAC_OVERRIDE
	}
	// Descriptors that verbot's own caller left open must not be passed on.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("closing inherited files: %w", err)
	}
	for capability := uintptr(0); ; capability++ {
		if kept>>capability&1 != 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past the last that this kernel has
		} else if err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	// The user's session keyring is inherited, and /proc/keys would list it. A kernel may have no keyrings.
	_, _, _ = unix.Syscall(unix.SYS_KEYCTL, unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0)
	left := [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	err := errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &left[0]), // this empties the ambient set too
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
	)
	if err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	if err := filterSyscalls(forHypervisor); err != nil {
		return fmt.Errorf("filtering system calls: %w", err)
	}
	if !isRoot {
		return nil
	}
	if err := filterRootSyscalls(); err != nil {
		return fmt.Errorf("filtering root's system calls: %w", err)
	}
	return nil
}

// Offsets in struct seccomp_data. An argument's is that of its low half, on a little-endian processor.
const numberOffset, archOffset, firstArgOffset = 0, 4, 16

// returnErrno ends a system call without running it. With 0, the call reports success.
func returnErrno(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// filterSyscalls closes what namespaces leave open: the kernel's keyrings, which belong to the user and not
// to a namespace; vsock, which reaches a hypervisor with no network device; and io_uring, which could open
// such a socket unseen. Calls for another architecture have other numbers, and are all refused.
func filterSyscalls(forHypervisor bool) error {
	arch, known := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
	}[runtime.GOARCH]
	if !known {
		return fmt.Errorf("there is no system call filter for %s", runtime.GOARCH)
	}
	const x32Calls = 0x40000000
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Calls, SkipFalse: 1},
		returnErrno(unix.ENOSYS),
	}
	for _, call := range []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP} {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: 1}, returnErrno(unix.ENOSYS))
	}
	if forHypervisor {
		// QEMU's virtiofsd ends if it has groups that it cannot drop, and nobody can in a user namespace. It is told of none.
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_GETGROUPS, SkipFalse: 1}, returnErrno(0))
	}
	program = append(program,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_SOCKET, SkipFalse: 3},
		bpf.LoadAbsolute{Off: firstArgOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AF_VSOCK, SkipFalse: 1},
		returnErrno(unix.EAFNOSUPPORT),
		bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
	)
	_, err := installFilter(program, 0)
	return err
}

// installFilter adds a seccomp filter to the calling thread. It returns the listener, if the flags ask for one.
func installFilter(program []bpf.Instruction, flags uintptr) (listener int, err error) {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return -1, err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, ins := range raw {
		filter[i] = unix.SockFilter{Code: ins.Op, Jt: ins.Jt, Jf: ins.Jf, K: ins.K}
	}
	prog := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// SPEC_ALLOW: older kernels would otherwise slow the guest down with a mitigation that it did not have outside.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(prog)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
