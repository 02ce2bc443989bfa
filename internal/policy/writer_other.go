//go:build !linux

package policy

// hasWriter cannot tell on this system.
func hasWriter(string) bool { return false }
