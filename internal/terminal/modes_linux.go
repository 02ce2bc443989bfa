package terminal

import "golang.org/x/sys/unix"

// keepLineEnds has a raw terminal go on turning "\n" into "\r\n".
func keepLineEnds(fd int) {
	if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		modes.Oflag |= unix.OPOST
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, modes) // at worst, lines are staggered
	}
}
