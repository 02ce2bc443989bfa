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
	"net/url"
	"slices"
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
	maxPages   = 20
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
	if a.at = time.Now().Round(0); c.Service == "osv" {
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

var errUnreadable = errors.New("its answer could not be read")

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
	} else if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	resp, err := c.Client().Do(req)
	if err != nil {
		return nil, errors.New("it could not be reached")
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if resp.StatusCode == http.StatusUnauthorized {
		c.mu.Lock()
		c.key = swap.Secret{} // to be read again
		c.mu.Unlock()
	}
	if resp.StatusCode != http.StatusOK || err != nil {
		return nil, fmt.Errorf("it answered %d", resp.StatusCode)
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

var osvEcosystems = map[string]string{"npm": "npm", "pypi": "PyPI", "golang": "Go", "cargo": "crates.io", "maven": "Maven"}

// askOSV counts the OpenSSF's reports of malicious packages, and advisories of embedded malicious code (CWE-506).
// A vulnerability is no reason to refuse.
func (c *Checker) askOSV(ctx context.Context, r packages.Release) (string, error) {
	question := struct {
		Package   map[string]string `json:"package"`
		Version   string            `json:"version"`
		PageToken string            `json:"page_token,omitempty"`
	}{Package: map[string]string{"name": r.Name, "ecosystem": osvEcosystems[r.Kind]}, Version: r.Version}
	if r.Kind == "golang" {
		question.Version = strings.TrimPrefix(r.Version, "v")
	}
	for range maxPages {
		var page *struct {
			Vulns []struct {
				ID, Summary, Withdrawn string
				Aliases                []string
				Specific               struct {
					CWEs []string `json:"cwe_ids"`
				} `json:"database_specific"`
			}
			Next string `json:"next_page_token"`
		}
		encoded, _ := json.Marshal(question) // it holds only strings
		if d, err := c.post(ctx, "/v1/query", encoded); err != nil {
			return "", err
		} else if d.Decode(&page) != nil || page == nil {
			return "", errUnreadable
		}
		for _, v := range page.Vulns {
			isReport := slices.ContainsFunc(append(v.Aliases, v.ID), func(id string) bool { return strings.HasPrefix(id, "MAL-") })
			if v.Withdrawn == "" && (isReport || slices.Contains(v.Specific.CWEs, "CWE-506")) {
				return strings.TrimSpace(v.ID + " " + v.Summary), nil
			}
		}
		if question.PageToken = page.Next; page.Next == "" {
			return "", nil
		}
	}
	return "", errUnreadable
}

// askSocket counts the alert for known malware. The answer has a line for each of the release's files, and none
// for a package that Socket does not know, such as a private one.
func (c *Checker) askSocket(ctx context.Context, r packages.Release) (string, error) {
	name := strings.NewReplacer("@", "%40", "%2F", "/", ":", "/").Replace(url.PathEscape(r.Name))
	question, _ := json.Marshal(map[string][]map[string]string{"components": {{"purl": "pkg:" + r.Kind + "/" + name + "@" + url.QueryEscape(r.Version)}}})
	d, err := c.post(ctx, "/v0/purl?alerts=true", question)
	for err == nil {
		var artifact struct {
			Alerts []struct {
				Type  string
				Props struct{ Note json.RawMessage }
			}
		}
		if err := d.Decode(&artifact); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", errUnreadable
		}
		for _, alert := range artifact.Alerts {
			if alert.Type == "malware" {
				return strings.TrimSpace("malware " + string(alert.Props.Note)), nil
			}
		}
	}
	return "", err
}
