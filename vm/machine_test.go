package vm

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"verbot/vm/internal/channel"
)

func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A mockHypervisor has a guest that boots, and leaves every other request to the test.
type mockHypervisor struct {
	obey    func(agentRequest, *channel.Stream)
	guest   *channel.Channel
	stopped atomic.Bool
}

func (*mockHypervisor) check(Spec) error     { return nil }
func (*mockHypervisor) setPaused(bool) error { return nil }
func (h *mockHypervisor) stop()              { h.stopped.Store(true); h.guest.Close() }

func (h *mockHypervisor) start(context.Context, launchConfig) (io.ReadWriteCloser, sharedFolders, error) {
	a, b, err := connPair()
	if err != nil {
		return nil, sharedFolders{}, err
	}
	h.guest = orPanic(channel.Guest(b))
	go h.guest.Serve(func(s *channel.Stream, _ netip.AddrPort) {
		if o, err := channel.ReadRequest[agentRequest](s); err == nil && o.Kind == agentBoot {
			report(s, channel.Done, 0)
		} else if err == nil {
			h.obey(o, s)
		}
	})
	return a, sharedFolders{}, nil
}

func report(s *channel.Stream, state channel.State, code uint8) {
	_ = channel.Status{State: state, Code: code}.Write(s) // the host may have gone
}

func agree(_ agentRequest, s *channel.Stream) { report(s, channel.Done, 0) }

// startOnly starts commands, and answers nothing else.
func startOnly(t *testing.T) func(agentRequest, *channel.Stream) {
	return func(o agentRequest, s *channel.Stream) {
		if o.Kind == agentExec {
			agree(o, s)
		}
		<-t.Context().Done()
	}
}

const briefly = 20 * time.Millisecond

func bootPlayed(t *testing.T, spec Spec, obey func(agentRequest, *channel.Stream)) (*machine, *mockHypervisor) {
	home := orPanic(os.Create(filepath.Join(t.TempDir(), "home")))
	home.Close()
	h := &mockHypervisor{obey: obey}
	g := orPanic(boot(t.Context(), h, spec, Machine{HomeDisk: home.Name()}))
	g.timeouts.shutDown = briefly
	t.Cleanup(g.Close)
	return g, h
}

func TestAForgedDestinationGainsNothing(t *testing.T) {
	g, h := bootPlayed(t, Spec{HostPorts: []PortRange{{5432, 5432}}, Handle: func(conn net.Conn, host string, _ uint16) {
		_, _ = io.WriteString(conn, host)
		conn.Close()
	}}, agree)
	known := slotAddr(synthetic4, g.capture.resolver.names.slot("api.example.test")).String()
	told := func(s *channel.Stream, err error) string {
		defer orPanic(s, err).Close()
		return string(orPanic(io.ReadAll(s)))
	}
	for to, want := range map[string]string{
		"127.0.0.1:5432": "127.0.0.1", "127.0.0.1:22": "", "127.9.9.9:22": "", "[::1]:22": "", "127.0.0.1:53": "",
		"[::ffff:127.0.0.1]:22": "", known + ":443": "api.example.test", "[::ffff:" + known + "]:443": "api.example.test",
		"198.18.9.9:443": "198.18.9.9", "198.18.0.1:443": "198.18.0.1", "[2001:2::999]:443": "2001:2::999",
	} {
		if got := told(h.guest.Dial(netip.MustParseAddrPort(to))); got != want {
			t.Errorf("%s: Handle was told %q, want %q", to, got, want)
		}
	}
	if got := told(h.guest.Open()); got != "" {
		t.Errorf("a stream with no destination went to %q", got)
	}
	err := g.SetHostPorts(nil)
	if err != nil || told(h.guest.Dial(netip.MustParseAddrPort("127.0.0.1:5432"))) != "" {
		t.Errorf("a port that was withdrawn still leads to the host: %v", err)
	}
}

func expectKilled(t *testing.T, p *Process) {
	t.Helper()
	if err := p.Signal(syscall.SIGKILL); err != nil {
		t.Error(err)
	}
	if e := <-p.Events; e != (Event{Code: 137}) {
		t.Errorf("the command's end is %+v", e)
	}
	p.Terminal.Close()
}

func TestASilentGuestHoldsNothingUp(t *testing.T) {
	g, h := bootPlayed(t, Spec{}, startOnly(t))
	p := orPanic(g.Run(Command{}))
	g.timeouts.request, g.timeouts.update = briefly, briefly
	err := g.SetHostPorts([]PortRange{{80, 80}})
	if err != nil || !g.capture.isHostPort(80) {
		t.Errorf("the ports were not set: %v", err)
	}
	if err := g.WriteHome("file", nil); err != nil {
		t.Error(err)
	}
	if _, err := g.Dial(80); err == nil || !strings.Contains(err.Error(), "has not answered") {
		t.Errorf("Dial: %v", err)
	}
	expectKilled(t, p)
	g.Close()
	if !h.stopped.Load() {
		t.Error("the machine still runs")
	}
}

func TestAKillDoesNotWaitForAPause(t *testing.T) {
	g, _ := bootPlayed(t, Spec{}, startOnly(t))
	g.timeouts.update = time.Hour
	p := orPanic(g.Run(Command{}))
	if err := g.Pause(); err != nil {
		t.Fatal(err)
	}
	expectKilled(t, p)
}

func TestAPauseDoesNotPutOffClose(t *testing.T) {
	machines := make(chan *machine, 1)
	g, h := bootPlayed(t, Spec{}, func(agentRequest, *channel.Stream) {
		_ = (<-machines).Pause() // it cannot fail here
		<-t.Context().Done()
	})
	machines <- g
	g.Close()
	if !h.stopped.Load() {
		t.Error("the machine still runs")
	}
}

func TestOutputComesBeforeTheExit(t *testing.T) {
	text, exited := bytes.Repeat([]byte("a line\n"), 200000), make(chan struct{})
	g, _ := bootPlayed(t, Spec{}, func(o agentRequest, s *channel.Stream) {
		agree(o, s)
		if o.Kind == agentExec {
			report(s, channel.Exited, 7)
			close(exited)
		} else if o.Kind == agentAttach && o.Stream == 1 {
			<-exited
			_, _ = s.Write(text)
		}
	})
	in, out := orPanic(os.Open(os.DevNull)), orPanic(os.Create(filepath.Join(t.TempDir(), "out")))
	defer in.Close()
	defer out.Close()
	e := <-orPanic(g.Run(Command{Stdio: [3]*os.File{in, out, out}})).Events
	got := orPanic(os.ReadFile(out.Name()))
	if e.Code != 7 || !bytes.Equal(got, text) {
		t.Errorf("%+v came after %d of %d bytes", e, len(got), len(text))
	}
}

func TestAGuestsErrorCannotSteerTheTerminal(t *testing.T) {
	for _, code := range []uint8{1, 127} {
		g, _ := bootPlayed(t, Spec{}, func(_ agentRequest, s *channel.Stream) {
			_ = channel.Status{Code: code, Text: "no\x1b[2J\r\nverbot: \x9b"}.Write(s)
		})
		_, err := g.Run(Command{})
		if err == nil || !strings.HasSuffix(err.Error(), "no\ufffd[2J\ufffd; verbot: \ufffd") {
			t.Errorf("%q", err)
		}
	}
}
