//go:build !linux

package classifier

const descriptorsDir = "/dev/fd"

// confine does nothing: only Linux has a way that needs no other program.
func confine(_, _, _ string) error { return nil }
