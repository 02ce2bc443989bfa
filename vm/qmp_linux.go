package vm

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A qmpClient sends QEMU commands in its machine protocol (QMP).
type qmpClient struct {
	conn    *net.UnixConn
	replies chan qmpMessage
	// stopping says that the next stop is ours.
	stopping atomic.Bool

	mu     sync.Mutex
	lastID int
}

type qmpMessage struct {
	ID    int    `json:"id"`
	Event string `json:"event"`
	Error *struct {
		Description string `json:"desc"`
	} `json:"error"`
}

// newQMPClient calls halted if the machine stops without having been told to, as after a KVM error.
func newQMPClient(conn *net.UnixConn, halted func()) *qmpClient {
	m := &qmpClient{conn: conn, replies: make(chan qmpMessage, 16)}
	fmt.Fprintln(conn, `{"execute":"qmp_capabilities"}`) // if this fails, so does each command
	go func() {
		defer close(m.replies)
		// Events are read and dropped, since a guest can cause any number of them.
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			var message qmpMessage
			err := json.Unmarshal(lines.Bytes(), &message)
			switch {
			case err != nil:
			case message.Event == "STOP" && !m.stopping.Swap(false):
				halted()
			case message.ID != 0:
				select {
				case m.replies <- message:
				default:
				}
			}
		}
	}()
	return m
}

func (m *qmpClient) execute(command string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastID++
	if command == "stop" {
		m.stopping.Store(true)
	}
	if _, err := fmt.Fprintf(m.conn, `{"execute":%q,"id":%d}`+"\n", command, m.lastID); err != nil {
		return errEnded
	}
	timeout := time.After(shutDownTimeout)
	for {
		select {
		case reply, ok := <-m.replies:
			switch {
			case !ok:
				return errEnded
			case reply.ID != m.lastID:
			case reply.Error != nil:
				return fmt.Errorf("QEMU refuses to %s: %s", command, reply.Error.Description)
			default:
				return nil
			}
		case <-timeout:
			return fmt.Errorf("QEMU has not answered for %v", shutDownTimeout)
		}
	}
}
