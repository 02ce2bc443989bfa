package vm

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// fileServing are the capabilities that virtiofsd insists on. They reach only the user's own files, and lift no guard.
const fileServing = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_SETGID |
	1<<unix.CAP_SETUID | 1<<unix.CAP_MKNOD | 1<<unix.CAP_SETFCAP | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SYS_CHROOT

// confineThread takes the privileges from the calling thread, and so from each process that it starts.
func confineThread(forHypervisor bool) error {
	var kept uint32
	if forHypervisor {
		kept = fileServing
	}
	// Descriptors that verbot's own caller left open must not be passed on.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("closing inherited files: %w", err)
	}
	for capability := uintptr(0); ; capability++ {
		if kept>>capability&1 != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last that this kernel has
		} else if err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	// The user's session keyring is inherited, and /proc/keys would list it. A kernel may have no keyrings.
	_, _, _ = unix.Syscall(unix.SYS_KEYCTL, unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0)
	left := [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	if err := errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &left[0]), // this empties the ambient set too
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
	); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	return filterSyscalls(forHypervisor)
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
	const (
		numberAt, archAt, firstArgAt = 0, 4, 16 // in struct seccomp_data
		x32Calls                     = 0x40000000
	)
	fail := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		bpf.LoadAbsolute{Off: numberAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Calls, SkipFalse: 1},
		fail(unix.ENOSYS),
	}
	for _, call := range []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP} {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: 1}, fail(unix.ENOSYS))
	}
	if forHypervisor {
		// QEMU's virtiofsd ends if it has groups that it cannot drop, and nobody can in a user namespace. It is told of none.
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_GETGROUPS, SkipFalse: 1}, fail(0))
	}
	raw, err := bpf.Assemble(append(program,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_SOCKET, SkipFalse: 3},
		bpf.LoadAbsolute{Off: firstArgAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AF_VSOCK, SkipFalse: 1},
		fail(unix.EAFNOSUPPORT),
		bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
	))
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, ins := range raw {
		filter[i] = unix.SockFilter{Code: ins.Op, Jt: ins.Jt, Jf: ins.Jf, K: ins.K}
	}
	prog := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// SPEC_ALLOW: older kernels would otherwise slow the guest down with a mitigation that it did not have outside.
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(prog))); errno != 0 {
		return fmt.Errorf("filtering system calls: %w", errno)
	}
	return nil
}
