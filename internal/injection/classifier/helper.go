package classifier

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/text"
)

// A helper is the parent's end of the process that runs the model. It reads lists of token ids, and answers each
// with a list of logits. When anything goes wrong it says what on standard error, and exits.
type helper struct {
	cmd     *exec.Cmd
	in, out *os.File
	stderr  text.HeadBuffer
}

func startHelper(ctx context.Context, library, model string) (*helper, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	defer stdout.Close()
	cmd := exec.CommandContext(ctx, self, library, model)
	h := &helper{cmd: cmd, in: in, out: out}
	cmd.Args[0] = launcherName
	cmd.Env = []string{}
	cmd.Dir = "/"
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	h.stderr.Limit = 800
	cmd.Stderr = &h.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal, and its interrupts
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	return h, nil
}

func (h *helper) logits(ids []int32, timeout time.Duration) ([]float32, error) {
	deadline := time.Now().Add(timeout)
	if err := errors.Join(h.in.SetDeadline(deadline), h.out.SetDeadline(deadline)); err != nil {
		return nil, err
	}
	if err := writeList(h.in, ids); err != nil {
		return nil, err
	}
	return readList[float32](h.out)
}

func (h *helper) stop() {
	_ = h.cmd.Process.Kill() // it may have ended already
	_ = h.cmd.Wait()         // how it ended is in ProcessState
	h.in.Close()
	h.out.Close()
}

// explain stops the helper, and returns the cause behind an error that came of using it.
func (h *helper) explain(err error) error {
	h.stop()
	stderr := strings.TrimSpace(string(h.stderr.Bytes))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("its process did not answer in time")
	case !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EPIPE):
		return err
	case stderr != "":
		return errors.New(text.Printable(stderr))
	}
	return fmt.Errorf("its process ended (%v)", h.cmd.ProcessState)
}

func writeList[T int32 | float32](w io.Writer, list []T) error {
	message, err := binary.Append(binary.LittleEndian.AppendUint32(nil, uint32(len(list))), binary.LittleEndian, list)
	if err == nil {
		_, err = w.Write(message)
	}
	return err
}

func readList[T int32 | float32](r io.Reader) ([]T, error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	if size > maxWindow {
		return nil, fmt.Errorf("a list of %d numbers is too long", size)
	}
	list := make([]T, size)
	return list, binary.Read(r, binary.LittleEndian, list)
}
