//go:build !linux

package terminal

// keepLineEnds is not needed where no guest can run.
func keepLineEnds(int) {}
