// Package reputation asks a service, from the host, whether a package's release is known to be malicious.
package reputation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"verbot/internal/protocols/packages"
	"verbot/internal/swap"
	"verbot/internal/text"
)

// URLs has the address of each service.
var URLs = map[string]string{"osv": "https://api.osv.dev", "socket": "https://api.socket.dev"}

const (
	patience   = 20 * time.Second
	maxAge     = time.Hour // of an answer
	maxAnswers = 100_000
	maxAnswer  = 32 << 20
)

// A Checker asks one service, and remembers its answers.
type Checker struct {
	// Service is a key of URLs, and URL is where it is asked.
	Service, URL string
	// Key is nil where the service needs none.
	Key swap.Source
	// AllowWhenDown lets a release pass that the service could not be asked about.
	AllowWhenDown bool
	Client        func() *http.Client

	asking  singleflight.Group
	mu      sync.Mutex
	answers map[packages.Release]answer
	key     swap.Secret
}

type answer struct {
	finding string
	at      time.Time
}

// Check returns why a release may not be downloaded, or "". The text is fit for the guest.
func (c *Checker) Check(ctx context.Context, r packages.Release) string {
	c.mu.Lock()
	known := c.answers[r]
	c.mu.Unlock()
	if time.Since(known.at) >= maxAge {
		result, err, _ := c.asking.Do(fmt.Sprint(r), func() (any, error) { return c.learn(context.WithoutCancel(ctx), r) })
		if err == nil {
			known = result.(answer)
		} else if known.finding == "" && !c.AllowWhenDown {
			return fmt.Sprintf("%s could not be asked about %s %s (%v); to go on without it, the policy needs when-down=allow", c.Service, r.Name, r.Version, err)
		}
	}
	if known.finding == "" {
		return ""
	}
	return fmt.Sprintf("%s lists %s %s as malicious: %s", c.Service, r.Name, r.Version, text.Clip(known.finding, 300))
}

func (c *Checker) learn(ctx context.Context, r packages.Release) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	a.at = time.Now().Round(0) // by the wall clock, which also runs while the host sleeps
	if c.Service == "osv" {
		a.finding, err = c.askOSV(ctx, r)
	} else {
		a.finding, err = c.askSocket(ctx, r)
	}
	if err != nil {
		return answer{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := c.key.Reveal(); key != "" {
		a.finding = strings.ReplaceAll(a.finding, key, c.key.String())
	}
	if c.answers == nil || len(c.answers) >= maxAnswers {
		c.answers = map[packages.Release]answer{}
	}
	c.answers[r] = a
	return a, nil
}

// post returns a decoder of the answer. No error holds a detail of the host, or a word of the service's.
func (c *Checker) post(ctx context.Context, path string, question []byte) (*json.Decoder, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(question))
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
	if resp.StatusCode == http.StatusUnauthorized {
		c.mu.Lock()
		c.key = swap.Secret{} // to be read again
		c.mu.Unlock()
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if err != nil || len(body) > maxAnswer { // what is missing could be the finding
		return nil, errUnreadable
	}
	return json.NewDecoder(bytes.NewReader(body)), nil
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
