package survey

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"verbot/protocols"
)

const (
	maxResponse = 32 << 20
	maxRefusal  = 1000 // bytes that are read of a refusal of verbot's
)

var (
	// ErrUnexpectedForm says that a successful response cannot be read.
	ErrUnexpectedForm = errors.New("its answer is not in the form that verbot expects")
	// ErrOtherService says that a host runs another service than the one it was taken for.
	ErrOtherService = errors.New("another service")
)

// A Site is where a service is reached.
type Site struct {
	Scheme string
	To     protocols.Endpoint
}

// URL returns that of a path at the site.
func (at Site) URL(path string) string {
	usualPort := map[string]string{"https": ":443", "http": ":80"}[at.Scheme]
	return at.Scheme + "://" + strings.TrimSuffix(at.To.String(), usualPort) + path
}

// A statusError is a server's response that is no success.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

// StatusOf returns the status with which a server has declined, or 0.
func StatusOf(err error) int {
	if declined, ok := errors.AsType[*statusError](err); ok {
		return declined.status
	}
	return 0
}

// OtherService takes the result of a first request that did not get the expected response.
// It returns ErrOtherService if the server responded at all.
func (s *Survey) OtherService(err error) error {
	if StatusOf(err) == http.StatusUnauthorized && s.Unauthorized == nil {
		s.Unauthorized = err
	}
	if err == nil || StatusOf(err) != 0 || errors.Is(err, ErrUnexpectedForm) {
		return ErrOtherService
	}
	return err
}

// Placeholder returns the credential's, or "" if it is not set.
func (s *Survey) Placeholder() string {
	token, _ := s.Secrets.Placeholder(s.Credential.Name)
	return token
}

// AuthHeader returns the header in which a guest would send the credential's placeholder.
func (s *Survey) AuthHeader() http.Header { return s.AuthHeaderWith(s.Placeholder()) }

// AuthHeaderWith is AuthHeader for a credential that has several placeholders.
func (s *Survey) AuthHeaderWith(placeholder string) http.Header {
	switch c := s.Credential; {
	case c.Attach, c.InURL():
		return http.Header{}
	case cmp.Or(c.Header, "Authorization") != "Authorization":
		return http.Header{c.Header: {placeholder}}
	}
	return http.Header{"Authorization": {"Bearer " + placeholder}}
}

// Get reads JSON with the credential.
func Get[T any](ctx context.Context, s *Survey, address string) (T, error) {
	value, _, err := Fetch[T](ctx, s, address, s.AuthHeader(), nil)
	return value, err
}

// Fetch is Send for a response in JSON.
func Fetch[T any](ctx context.Context, s *Survey, address string, h http.Header, post []byte) (value T, _ http.Header, err error) {
	body, h, err := s.Send(ctx, address, h, post)
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = fmt.Errorf("%s: %w", address, ErrUnexpectedForm)
	}
	return value, h, err
}

// Send makes a GET, or a POST of JSON that changes nothing. It returns the response's body and header, also with an error of which
// StatusOf tells.
func (s *Survey) Send(ctx context.Context, address string, h http.Header, post []byte) ([]byte, http.Header, error) {
	method := http.MethodGet
	if post != nil {
		method = http.MethodPost
		h.Set("Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(post))
	if err != nil {
		return nil, nil, err
	}
	h.Set("User-Agent", "verbot-audit")
	req.Header = h
	resp, err := s.HTTP.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	refusal, isVerbots := strings.CutPrefix(string(body[:min(len(body), maxRefusal)]), "verbot: ")
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", address, err)
	case len(body) > maxResponse:
		return nil, nil, fmt.Errorf("%s: the answer is over the limit of %d MiB", address, maxResponse>>20)
	case resp.StatusCode < http.StatusMultipleChoices:
		return body, resp.Header, nil
	case isVerbots:
		reason, _, _ := strings.Cut(refusal, "\n")
		return nil, nil, errors.New(reason)
	case resp.Header["Verbot-Rule"] != nil:
		return nil, nil, fmt.Errorf("%s is refused by %s", address, resp.Header.Get("Verbot-Rule"))
	}
	message := fmt.Sprintf("%s answers %d %s", address, resp.StatusCode, http.StatusText(resp.StatusCode))
	if resp.StatusCode < http.StatusBadRequest {
		message += ", and no redirect is followed"
	}
	return body, resp.Header, &statusError{resp.StatusCode, message}
}

// EscapePath makes a name, whose slashes stay, a part of a path.
func EscapePath(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }
