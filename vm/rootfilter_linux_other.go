//go:build linux && !amd64

package vm

// arm64 and riscv64 have only the *at calls.
var (
	legacyChownSyscalls []uint32
	legacyModeSyscalls  []modeSyscall
)
