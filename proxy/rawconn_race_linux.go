//go:build race

package proxy

import (
	"runtime"
	"syscall"
	"unsafe"
)

// The race detector does not see a raw system call. These tell it what the syscall package would: which bytes
// the kernel touches, and that a write comes before the read that receives it. Only an ordinary call can say the latter.

func raceBeforeCall(number uintptr, p []byte) {
	if number == syscall.SYS_WRITE {
		runtime.RaceReadRange(unsafe.Pointer(&p[0]), len(p))
		_, _ = syscall.Write(-1, nil)
	}
}

func raceAfterCall(number, fd uintptr, p []byte) {
	if number != syscall.SYS_READ {
		return
	}
	if len(p) > 0 {
		runtime.RaceWriteRange(unsafe.Pointer(&p[0]), len(p))
	}
	_, _ = syscall.Read(int(fd), nil)
}
