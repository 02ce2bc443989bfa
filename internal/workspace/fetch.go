package workspace

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"verbot/internal/host/text"
	"verbot/protocols"
)

// setupPath, on the proxy's own port, is where a client that has the password gets its setup.
const setupPath = "/v1/setup"

// newSetupHandler takes the proxy's address from the request, since only the client knows how it gets here.
func (b *bareProxy) newSetupHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+setupPath, func(w http.ResponseWriter, r *http.Request) {
		at, err := protocols.ParseEndpoint(r.Host, 80)
		prefix := r.URL.Query().Get("env-file")
		if err != nil || !filepath.IsAbs(prefix) {
			http.Error(w, "verbot: this is for verbot proxy env", http.StatusBadRequest)
			return
		}
		s, err := b.setupFor(at, prefix)
		if err != nil {
			b.user.warnf("a client could not be set up: %v", err)
			http.Error(w, "verbot: the proxy's log says why it has no setup to give", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s) // the client may have gone
	})
	return mux
}

var errNoResponse = errors.New("does not answer")

// FetchEnv gets a client's setup from a proxy that may not be up yet, and writes it to an env file and beside it.
func FetchEnv(ctx context.Context, at protocols.Endpoint, passwordFile, envFile string, timeout time.Duration) error {
	password, err := readPassword(passwordFile)
	if err != nil {
		return err
	}
	if isSpecialFile(envFile) {
		return fmt.Errorf("%s is not a regular file; name one in a folder that can take the certificates too", envFile)
	}
	envFile, err = filepath.Abs(envFile)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(250 * time.Millisecond) {
		s, err := fetchSetup(ctx, at, password, envFile)
		if err == nil {
			return s.write(envFile)
		}
		if !errors.Is(err, errNoResponse) || time.Now().After(deadline) || ctx.Err() != nil {
			return fmt.Errorf("the proxy at %s %w", at, err)
		}
	}
}

func fetchSetup(ctx context.Context, at protocols.Endpoint, password, envFile string) (*clientSetup, error) {
	const attemptLimit, sizeLimit = 10 * time.Second, 64 << 20
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at.String()+setupPath+"?env-file="+url.QueryEscape(envFile), nil)
	if err != nil {
		return nil, fmt.Errorf("has no valid address: %w", err)
	}
	req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("verbot:"+password)))
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req) // which follows neither a redirect nor $HTTP_PROXY
	if err != nil {
		return nil, fmt.Errorf("%w (%w); see its log", errNoResponse, err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return nil, errors.New("has another password; give both the same --password-file")
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("answers %s; it needs --password-file, and the same release of verbot", text.Printable(resp.Status))
	}
	var s clientSetup
	err = json.NewDecoder(io.LimitReader(resp.Body, sizeLimit)).Decode(&s)
	if err != nil || s.Exports == "" {
		return nil, fmt.Errorf("%w as verbot does", errNoResponse)
	}
	for suffix := range s.Files {
		if strings.Contains(suffix, "..") {
			return nil, fmt.Errorf("names the file %q, which is not beside the env file", suffix)
		}
	}
	return &s, nil
}
