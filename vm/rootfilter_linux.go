package vm

import (
	"errors"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Root's tools restore the owner and the whole mode of what they unpack or copy. A user namespace with one user has
// no other owner to give, and a set-user-ID bit would hold on the host. So root's chown succeeds and does nothing, and a
// call that would set such a bit is carried out by init, without the bit. A virtual machine's file server runs under
// the same filter, which covers the shared folders.

const setIDBits = unix.S_ISUID | unix.S_ISGID

// A modeSyscall is a system call that gives a file its mode.
type modeSyscall struct {
	number uint32
	kind   modeKind
	// These are the positions of its arguments, from 1 on. 0 means that it has no such argument.
	dir, path, flags, mode int
}

type modeKind uint8

const (
	changesMode modeKind = iota
	opensFile
	makesNode
)

var (
	chownSyscalls = append([]uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}, legacyChownSyscalls...)
	modeSyscalls  = append([]modeSyscall{
		{number: unix.SYS_FCHMOD, kind: changesMode, dir: 1, mode: 2},
		{number: unix.SYS_FCHMODAT, kind: changesMode, dir: 1, path: 2, mode: 3},
		{number: unix.SYS_FCHMODAT2, kind: changesMode, dir: 1, path: 2, mode: 3, flags: 4},
		{number: unix.SYS_OPENAT, kind: opensFile, dir: 1, path: 2, flags: 3, mode: 4},
		{number: unix.SYS_MKNODAT, kind: makesNode, dir: 1, path: 2, mode: 3},
	}, legacyModeSyscalls...)
)

// filterRootSyscalls follows filterSyscalls, which has refused the calls of other architectures.
func filterRootSyscalls() error {
	program := rootFilter()
	listener, err := installFilter(program, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // before Linux 5.19
		listener, err = installFilter(program, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if errors.Is(err, unix.EBUSY) {
		// A process can have one listener, and the container's runtime has taken it. The calls meant for ours then fail.
		_, err = installFilter(program, 0)
		return err
	}
	if err != nil {
		return err
	}
	go serveSetIDCalls(listener)
	return nil
}

func rootFilter() []bpf.Instruction {
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: numberOffset, Size: 4}}
	onSyscall := func(number uint32, body ...bpf.Instruction) {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: number, SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	for _, number := range chownSyscalls {
		onSyscall(number, returnErrno(0))
	}
	for _, call := range modeSyscalls {
		onSyscall(call.number, call.filter()...)
	}
	// Its mode is behind a pointer, which a filter cannot follow. Callers fall back on openat, as on an old kernel.
	onSyscall(unix.SYS_OPENAT2, returnErrno(unix.ENOSYS))
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// filter sends the call to the listener if it would set a set-ID bit, and else allows it.
func (s modeSyscall) filter() []bpf.Instruction {
	allowUnless := func(position int, bits uint32) []bpf.Instruction {
		return []bpf.Instruction{
			bpf.LoadAbsolute{Off: uint32(firstArgOffset + 8*(position-1)), Size: 4},
			bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: bits, SkipTrue: 1},
			bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
		}
	}
	var creates []bpf.Instruction
	if s.kind == opensFile && s.flags != 0 { // otherwise the mode is unused, and may hold anything
		creates = allowUnless(s.flags, unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY)
	}
	notify := []bpf.Instruction{bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}}
	return slices.Concat(creates, allowUnless(s.mode, setIDBits), notify)
}
