package proxy

import (
	"fmt"
	"io"
	"net/http"
)

// recoverPanic, when deferred, turns a panic into a refusal. Each goroutine that handles the guest's or a server's
// bytes needs it, since a panic would otherwise end the workspace.
func recoverPanic(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("%w (%v)", refuse(byBug, "verbot failed on this request; the trace has the details"), v)
	}
}

// runRecovering runs steps until one fails or panics.
func runRecovering(steps ...func() error) (err error) {
	defer recoverPanic(&err)
	return runSteps(steps...)
}

// A recoveringBody can be read on one of the transport's goroutines.
type recoveringBody struct{ io.ReadCloser }

func (b recoveringBody) Read(p []byte) (n int, err error) {
	defer recoverPanic(&err)
	return b.ReadCloser.Read(p)
}

func makeBodyRecover(out *http.Request) {
	if out.Body != http.NoBody {
		out.Body = recoveringBody{out.Body}
	}
	if again := out.GetBody; again != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			return recoveringBody{body}, err
		}
	}
}

// runSteps runs steps in order, until one fails.
func runSteps(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
