package reputation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"verbot/swap"
)

const (
	maxResponse = 128 << 20 // a full batch comes with every alert of each release
	maxAttempts = 3
	// maxWait is the longest Retry-After that a download waits for. It is refused at once for a longer one.
	maxWait = 10 * time.Second
	// defaultWait is for a 429 that names no time.
	defaultWait = 2 * time.Second
)

var (
	errUnreadable  = errors.New("its response could not be read")
	errRateLimited = errors.New("its quota or rate limit is used up")
)

// request returns a decoder of the response. No error holds a detail of the host, or a word of the service's.
// Nothing is sent before the time that the service last named in Retry-After.
func (c *Checker) request(ctx context.Context, method, path string, body []byte) (*json.Decoder, error) {
	for range maxAttempts {
		if err := c.awaitRateLimit(ctx); err != nil {
			return nil, err
		}
		response, err := c.requestOnce(ctx, method, path, body)
		if !errors.Is(err, errRateLimited) {
			return json.NewDecoder(bytes.NewReader(response)), err
		}
	}
	return nil, errRateLimited
}

func (c *Checker) awaitRateLimit(ctx context.Context) error {
	c.mu.Lock()
	wait := time.Until(c.retryAt)
	c.mu.Unlock()
	if wait > maxWait {
		return fmt.Errorf("%w for another %s", errRateLimited, wait.Round(time.Second))
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return errors.New("it took too long")
	}
}

func (c *Checker) requestOnce(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	key, err := c.readKey(ctx)
	if err != nil {
		return nil, err
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	resp, err := c.Client().Do(req)
	if err != nil {
		return nil, errors.New("it could not be reached")
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, c.recordFailure(resp)
	}
	response, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	if err != nil || len(response) > maxResponse { // what is missing could be the finding
		return nil, errUnreadable
	}
	return response, nil
}

// recordFailure returns the error for a failed response. It also records a rate limit, and drops a key that was refused.
func (c *Checker) recordFailure(resp *http.Response) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	retryAfter := resp.Header.Get("Retry-After")
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		c.key = swap.Secret{} // to be read again
	case resp.StatusCode == http.StatusTooManyRequests, resp.StatusCode == http.StatusServiceUnavailable && retryAfter != "":
		if at := time.Now().Round(0).Add(parseRetryAfter(retryAfter)); at.After(c.retryAt) {
			c.retryAt = at
		}
		return errRateLimited
	}
	return fmt.Errorf("it responded with %d", resp.StatusCode)
}

// parseRetryAfter reads Retry-After, which is a number of seconds or a date (RFC 9110, section 10.2.3).
func parseRetryAfter(retryAfter string) time.Duration {
	const longest = 24 * time.Hour
	seconds, err := strconv.ParseFloat(retryAfter, 64)
	if err == nil && seconds >= 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(retryAfter); err == nil {
		return min(time.Until(at), longest)
	}
	return defaultWait
}

func (c *Checker) readKey(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Key != nil && c.key.Reveal() == "" {
		value, err := c.Key.Read(ctx)
		if err != nil {
			return "", errors.New("its key could not be read; " + c.Key.Advice())
		}
		c.key = value.Secret
	}
	return c.key.Reveal(), nil
}
