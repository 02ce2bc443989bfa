package vm

import (
	"syscall"
	"time"

	"verbot/vm/internal/channel"
)

// Protocol is the version of the protocol between a host and its virtual machine. The guest program contains these bytes.
const Protocol = channel.Protocol

// machineMarker is in the environment of each command of a virtual machine.
const machineMarker = "VERBOT_ISOLATION=vm"

// An agentRequest goes from the host to a virtual machine's agent, on a stream of its own. The response is a channel.Status.
type agentRequest struct {
	Kind agentOp

	Layout layout
	Tags   []string
	// Confined says that the guest applies the guards itself, and so must not run commands as root.
	Confined  bool
	Guards    []Guard
	HostPorts []PortRange
	Time      time.Time
	File      File
	Port      uint16

	Exec execRequest
	// Merged says that a command's standard error goes to its standard output.
	Merged bool
	// Command is the id of the stream that started a command.
	Command    uint32
	Stream     int
	Signal     syscall.Signal
	Rows, Cols uint16
}

type agentOp uint8

const (
	agentBoot   agentOp = iota + 1
	agentExec           // more statuses follow, to the command's end
	agentAttach         // the bytes of one of a command's streams follow
	agentSignal
	agentResize
	agentDial // the connection's bytes follow
	agentGuard
	agentHostPorts
	agentWriteHome
	agentSetClock
	agentShutDown
	agentReadHome // a byte follows if there is such a file, and then its content
	agentRemoveHome
)

// terminalStream numbers a command's terminal, after its three standard streams.
const terminalStream = 3
