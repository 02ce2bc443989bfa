// Package classifier scores text for prompt injection with a local ONNX model. The runtime, which is native code
// that reads a downloaded file, runs in a helper process that is given token ids and nothing else.
package classifier

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"verbot/internal/host/hostcmd"
	"verbot/internal/injection/classifier/tokenizer"
)

// A Classifier is safe for concurrent use.
type Classifier struct {
	*modelFolder
	library string
	timeout time.Duration // for one window

	ctx    context.Context
	cancel context.CancelFunc

	// helperSlot is held while the fields below are in use.
	helperSlot *semaphore.Weighted
	helper     *helper
	lastErr    error
	backoff    time.Duration // that follows the next failure
	retryAt    time.Time
}

// A Result is the window of a text that is likeliest to be an injection.
type Result struct {
	// Score is the probability that it is one.
	Score float64
	// Start and End are its range of bytes.
	Start, End int
}

var errClosed = errors.New("the classifier is closed")

// Open checks a model's folder and finds the runtime. It starts nothing.
func Open(dir string, host *hostcmd.Runner) (*Classifier, error) {
	f, err := readFolder(dir)
	if err != nil {
		return nil, err
	}
	var avoid []string
	if host != nil {
		avoid = host.Avoid
	}
	library, err := findLibrary(f.dir, avoid)
	if err != nil {
		return nil, err
	}
	c := &Classifier{modelFolder: f, library: library, timeout: 2 * time.Minute, helperSlot: semaphore.NewWeighted(1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Score runs the model on the whole text, in windows that overlap by a quarter, and returns the worst.
func (c *Classifier) Score(ctx context.Context, text string) (Result, error) {
	tokens, err := c.tokenizer.Encode(text)
	if err != nil {
		return Result{}, err
	}
	var worst Result
	for first := 0; first < len(tokens); first += c.window - c.window/4 {
		next := min(first+c.window, len(tokens))
		score, err := c.scoreWindow(ctx, tokens[first:next])
		if err != nil {
			return Result{}, err
		}
		if first == 0 || score > worst.Score {
			worst = Result{score, int(tokens[first].Start), len(text)}
			// One character may make several tokens.
			i := slices.IndexFunc(tokens[next:], func(t tokenizer.Token) bool { return t.Start > tokens[next-1].Start })
			if i >= 0 {
				worst.End = int(tokens[next+i].Start)
			}
		}
		if next == len(tokens) {
			break
		}
	}
	return worst, nil
}

// scoreWindow holds the helper for one window only, so that a long text does not hold up a short one.
func (c *Classifier) scoreWindow(ctx context.Context, window []tokenizer.Token) (float64, error) {
	ids := slices.Clone(c.tokenizer.Before)
	for _, token := range window {
		ids = append(ids, token.ID)
	}
	ids = append(ids, c.tokenizer.After...)
	if err := c.helperSlot.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	// A caller that gives up leaves the helper to finish: loading the model again would cost more.
	var score float64
	done := make(chan error, 1)
	go func() {
		var err error
		score, err = c.infer(ids)
		c.helperSlot.Release(1)
		done <- err
	}()
	select {
	case err := <-done:
		return score, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// infer runs the model. It restarts a helper that failed: at once the first time, and then with exponential backoff.
func (c *Classifier) infer(ids []int32) (float64, error) {
	if c.ctx.Err() != nil {
		return 0, errClosed
	}
	if wait := time.Until(c.retryAt); wait > 0 {
		return 0, fmt.Errorf("%w; it is tried again in %.0f s", c.lastErr, math.Ceil(wait.Seconds()))
	}
	score, err := c.runModel(ids)
	if err == nil {
		c.backoff = 0
		return score, nil
	}
	if c.helper != nil {
		err = c.helper.explain(err)
		c.helper = nil
	}
	c.lastErr = fmt.Errorf("the model in %s failed: %w", c.dir, err)
	c.retryAt = time.Now().Add(c.backoff)
	c.backoff = min(max(2*c.backoff, time.Second), 30*time.Second)
	return 0, c.lastErr
}

func (c *Classifier) runModel(ids []int32) (score float64, err error) {
	if c.helper == nil {
		c.helper, err = startHelper(c.ctx, c.library, c.model)
		if err != nil {
			return 0, err
		}
	}
	logits, err := c.helper.logits(ids, c.timeout)
	if err != nil {
		return 0, err
	}
	if len(logits) != c.labels {
		return 0, fmt.Errorf("it gave %d scores, and config.json has %d labels", len(logits), c.labels)
	}
	top := float64(slices.Max(logits))
	var all, harmful float64
	for label, logit := range logits {
		if math.IsNaN(float64(logit)) || math.IsInf(float64(logit), 0) {
			return 0, fmt.Errorf("it gave the score %v", logit)
		}
		odds := math.Exp(float64(logit) - top)
		all += odds
		if label != c.benign {
			harmful += odds
		}
	}
	return harmful / all, nil
}

// Close ends the helper, and with it any call of Score.
func (c *Classifier) Close() error {
	c.cancel()
	_ = c.helperSlot.Acquire(context.Background(), 1) // it fails only if the context ends
	defer c.helperSlot.Release(1)
	if c.helper != nil {
		c.helper.stop()
		c.helper = nil
	}
	return nil
}
