// Package vm isolates a guest, in namespaces or in a virtual machine. It gives it a file system built from an
// allow-list and a network with no device, answers its DNS, and hands each of its connections to the host with
// the destination. It knows no protocol and holds no secret.
package vm

import (
	"errors"
	"net"
	"os"
	"slices"
	"syscall"

	"verbot/internal/host/hostpath"
)

// A Guest is a running guest. It is safe for concurrent use.
type Guest interface {
	// Run starts a command in a session of its own.
	Run(Command) (*Process, error)
	// Pause stops every process of the guest's, and Resume continues them.
	Pause() error
	Resume() error
	// Guard applies guards, where they do not hold already. A guard is lost when the host replaces its file.
	Guard([]Guard) error
	// SetHostPorts says which ports of the guest's loopback lead to Handle. The others are the guest's own.
	SetHostPorts([]PortRange) error
	// WriteHome puts a file into the guest's home, in place of whatever the guest has left at that name.
	// A script or a program is made executable.
	WriteHome(name string, content []byte) error
	// ReadHome returns a plain file of the guest's home, and follows no link. The error is fs.ErrNotExist if
	// the file is missing and nothing else is in its way.
	ReadHome(name string) ([]byte, error)
	// RemoveHome removes a file of the guest's home.
	RemoveHome(name string) error
	// Dial connects to a port of the guest's loopback. The connection has a CloseWrite method.
	Dial(port uint16) (net.Conn, error)
	// Close ends the guest, and returns when none of its processes is left.
	Close()
}

var errEnded = errors.New("the workspace has ended")

// A Spec describes a guest, beyond the read-only system that every guest has. Its paths hold no symbolic links.
type Spec struct {
	// Home is the path of the guest's home, and HomeDir is the host folder that namespaces show there.
	Home, HomeDir string
	Mounts        []Mount
	Links         []Link
	Files         []File
	Guards        []Guard
	HostPorts     []PortRange
	// Handle is given each TCP connection that leaves the guest, with the name that the guest looked up,
	// or else the address. It runs in a goroutine of its own.
	Handle func(conn net.Conn, host string, port uint16)
	// Lookup answers the guest's queries for SRV, TXT and MX records. If it is nil, there are none.
	Lookup LookupFunc
	// GuardFailed is told why, before the guest is ended over a path that was found later and cannot be hidden. It may be nil.
	GuardFailed func(error)
}

// A Mount shows a host path at the same path in the guest.
type Mount struct {
	Path     string
	Writable bool
	// From is the host's path, where that is another.
	From string
}

// A Link is a symbolic link to make, unless a mount shows it already.
type Link struct{ Path, Target string }

// A File is a read-only file with fixed content, in place of whatever is at its path.
type File struct {
	Path    string
	Content []byte
}

// A Guard restricts a path that the guest can see. If nothing is at the path, it does nothing.
// A guarded path cannot be renamed or removed.
type Guard struct {
	Path   string
	Access Access
	// With is the path of one of the spec's Files, for a hidden file to show in place of nothing.
	With string
}

// An Access is what a guard leaves the guest. A lower one is stricter.
type Access uint8

// The kinds of access.
const (
	Hidden Access = iota // an empty file or folder is shown
	ReadOnly
	Pinned // it can be written, but not replaced
)

// A PortRange includes both of its ends.
type PortRange struct{ From, To uint16 }

// A Command is a program to run in the guest.
type Command struct {
	Args, Env []string
	Dir       string
	// Stdio are standard input, output and error. Those that are nil are a new terminal of this size.
	Stdio      [3]*os.File
	Rows, Cols uint16

	extra []*os.File // from descriptor 3 on
}

// An Event is a change in a command's state.
type Event struct {
	// Stopped says that the command has suspended itself. Otherwise it has ended.
	Stopped bool
	// Code is its exit status, or 128 and the number of the signal that ended it.
	Code int
}

// A StartError says that a command could not be started. Code is the status that a shell would give.
type StartError struct {
	Message string
	Code    int
}

func (e *StartError) Error() string { return e.Message }

// A Process is a running command.
type Process struct {
	// Terminal is the master side of its terminal, or a socket that leads there. It is nil if the command
	// has none, and else the caller's to close.
	Terminal *os.File
	// Events closes after the command's end. It closes without that if the guest ends first.
	Events <-chan Event

	// pid is its id in the namespaces, and 0 in a virtual machine.
	pid    int
	signal func(syscall.Signal) error
	resize func(rows, cols uint16) error
}

// Resize sets the size of a terminal that is reached by a socket. A master takes its size itself.
func (p *Process) Resize(rows, cols uint16) error {
	if p.resize == nil {
		return nil
	}
	return p.resize(rows, cols)
}

// Signal sends a signal to the command's process group.
func (p *Process) Signal(s syscall.Signal) error { return p.signal(s) }

// canWrite reports whether the guest can change where a path leads, or what is there.
func (s Spec) canWrite(path string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Writable && hostpath.Through(path, m.Path) })
}
