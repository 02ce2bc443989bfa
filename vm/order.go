package vm

import (
	"syscall"
	"time"

	"verbot/vm/internal/channel"
)

// Protocol names the version of what a host and its virtual machine say to each other. A guest program holds these bytes.
const Protocol = channel.Protocol

// inMachine is in the environment of each command of a virtual machine.
const inMachine = "VERBOT_ISOLATION=vm"

// An order goes from the host to a virtual machine's agent, on a stream of its own, and is answered with a status.
type order struct {
	Kind orderKind

	Layout layout
	Tags   []string
	// Confined says that the guest keeps the guards, from commands that are not root.
	Confined  bool
	Guards    []Guard
	HostPorts []PortRange
	Time      time.Time
	File      File
	Port      uint16

	Exec execution
	// Merged says that a command's error stream is its output.
	Merged bool
	// Command is the id of the stream that started a command.
	Command    uint32
	Stream     int
	Signal     syscall.Signal
	Rows, Cols uint16
}

type orderKind uint8

const (
	orderBoot   orderKind = iota + 1
	orderExec             // more statuses follow, to the command's end
	orderAttach           // the bytes of one of a command's streams follow
	orderSignal
	orderResize
	orderDial // the connection's bytes follow
	orderGuard
	orderHostPorts
	orderWriteHome
	orderClock
	orderShutDown
	orderReadHome // a byte follows if there is such a file, and then its content
	orderRemoveHome
)

// terminalStream numbers a command's terminal, after its three standard streams.
const terminalStream = 3
