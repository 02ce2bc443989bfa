// Package classifier scores text for prompt injection with a local ONNX model.
package classifier

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"

	"verbot/internal/home"
	"verbot/internal/hostcmd"
)

type Classifier struct{}

type Result struct {
	Score      float64
	Start, End int
}

type Source struct{ Endpoint, Repo, Revision, Token string }

func DefaultSource() Source { return Source{} }

func DefaultDir(dirs home.Dirs) string { return filepath.Join(dirs.State, "models", "injection") }

func Open(dir string, host *hostcmd.Runner) (*Classifier, error) { return nil, errors.ErrUnsupported }

func (c *Classifier) Score(ctx context.Context, text string) (Result, error) {
	return Result{}, errors.ErrUnsupported
}

func (c *Classifier) Close() error { return nil }

func Init() {}

func Fetch(ctx context.Context, client *http.Client, from Source, dir string, progress io.Writer) error {
	return errors.ErrUnsupported
}
