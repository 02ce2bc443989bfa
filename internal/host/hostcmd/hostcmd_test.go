package hostcmd

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// hangs has a child, and both hold the named pipe $0 open for as long as they live.
const hangs = `exec >"$0"; (echo started; sleep 60; echo survived) & wait`

func namedPipe(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantKilledBy waits until hangs has started, and checks that end leaves nothing of it.
func wantKilledBy(t *testing.T, pipe string, end func()) {
	t.Helper()
	f, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	said := bufio.NewReader(f)
	if line, err := said.ReadString('\n'); line != "started\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	end()
	if rest, err := io.ReadAll(said); len(rest) > 0 || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestAProgramEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	pipe, failure := namedPipe(t), make(chan error)
	go func() {
		_, err := Runner{}.Output(ctx, nil, "/bin/sh", "-c", hangs, pipe)
		failure <- err
	}()
	wantKilledBy(t, pipe, cancel)
	if <-failure == nil {
		t.Error("it has not failed")
	}
}

func TestAProgramEndsWithVerbot(t *testing.T) {
	if pipe := os.Getenv("HOSTCMD_TEST_PIPE"); pipe != "" {
		_, err := Runner{}.Output(context.Background(), nil, "/bin/sh", "-c", hangs, pipe)
		t.Fatalf("this process was to be killed first: %v", err)
	}
	pipe, verbot := namedPipe(t), exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	verbot.Env = append(os.Environ(), "HOSTCMD_TEST_PIPE="+pipe)
	if err := verbot.Start(); err != nil {
		t.Fatal(err)
	}
	wantKilledBy(t, pipe, func() {
		verbot.Process.Kill()
		verbot.Wait()
	})
}

func TestAnAgentOutlivesTheProgramThatStartedIt(t *testing.T) {
	pipe := namedPipe(t)
	_, err := (Runner{}).Output(t.Context(), nil, "/bin/sh", "-c", `(sleep 0.1; echo alive >"$0") >/dev/null 2>&1 &`, pipe)
	if err != nil {
		t.Fatal(err)
	}
	if said, err := os.ReadFile(pipe); string(said) != "alive\n" {
		t.Errorf("got %q, %v", said, err)
	}
}
