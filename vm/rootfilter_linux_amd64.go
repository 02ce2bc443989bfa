package vm

import "golang.org/x/sys/unix"

// Newer architectures have only the *at forms of these.
var (
	legacyChownSyscalls = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}
	legacyModeSyscalls  = []modeSyscall{
		{number: unix.SYS_CHMOD, kind: changesMode, path: 1, mode: 2},
		{number: unix.SYS_OPEN, kind: opensFile, path: 1, flags: 2, mode: 3},
		{number: unix.SYS_CREAT, kind: opensFile, path: 1, mode: 2},
		{number: unix.SYS_MKNOD, kind: makesNode, path: 1, mode: 2},
	}
)
