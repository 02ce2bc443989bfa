package proxy

import (
	"fmt"
	"io"
	"net/http"
)

// rescue, when deferred, turns a panic into a refusal. Each goroutine that handles the guest's or a server's
// bytes needs it, since a panic would otherwise end the workspace.
func rescue(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("%w (%v)", refuse(byBug, "verbot failed on this request; the trace has the details"), v)
	}
}

// guard runs steps until one fails or panics.
func guard(steps ...func() error) (err error) {
	defer rescue(&err)
	return inTurn(steps...)
}

// A guardedBody can be read on one of the transport's goroutines.
type guardedBody struct{ io.ReadCloser }

func (b guardedBody) Read(p []byte) (n int, err error) {
	defer rescue(&err)
	return b.ReadCloser.Read(p)
}

func guardBody(out *http.Request) {
	if out.Body != http.NoBody {
		out.Body = guardedBody{out.Body}
	}
	if again := out.GetBody; again != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			return guardedBody{body}, err
		}
	}
}

// inTurn runs steps in order, until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
