package wire

import "os"

// PackStdio prepares a command's streams for a message: terminal marks the nil ones, which are to be its terminal, and files has the
// others.
func PackStdio(stdio [3]*os.File) (terminal [3]bool, files []*os.File) {
	for i, f := range stdio {
		terminal[i] = f == nil
		if f != nil {
			files = append(files, f)
		}
	}
	return terminal, files
}

// UnpackStdio undoes PackStdio, and returns the files that are left over too.
func UnpackStdio(terminal [3]bool, files []*os.File) (stdio [3]*os.File, rest []*os.File) {
	for i := range stdio {
		if !terminal[i] {
			stdio[i], files = files[0], files[1:]
		}
	}
	return stdio, files
}
