package ui

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"verbot/internal/policy"
)

const maxRequest = 1 << 20

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// authorize passes only requests from the page itself. The token travels in a header, since a cookie would also go to every other
// port of localhost. The page's static files hold no data, and need no token.
func (s *Server) authorize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		origin := r.Header.Get("Origin")
		switch {
		case !s.isOwnHost(r.Host):
			writeError(w, http.StatusForbidden, fmt.Errorf("this page answers only as %s", s.address))
		case origin != "" && origin != "http://"+r.Host:
			writeError(w, http.StatusForbidden, errors.New("this page answers no other site"))
		case (r.Method != http.MethodGet || strings.HasPrefix(r.URL.Path, "/api/")) && !s.hasToken(r):
			writeError(w, http.StatusUnauthorized, errors.New("open the address that verbot ui has printed, with its token"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isOwnHost refuses any name that someone else could point at loopback.
func (s *Server) isOwnHost(host string) bool {
	if !strings.Contains(host[strings.LastIndex(host, "]")+1:], ":") {
		host += ":80"
	}
	return host == s.address.String() || host == fmt.Sprint("localhost:", s.address.Port())
}

// hasToken also accepts the one-time ticket, which the page exchanges for the token.
func (s *Server) hasToken(r *http.Request) bool {
	has := func(secret string) bool {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
	}
	return has(s.token) || r.URL.Path == "/api/session" && has(s.ticket) && !s.ticketSpent.Swap(true)
}

type sessionResponse struct {
	Token string `json:"token"`
	// Workspace is the one whose rules are shown first, and Only says that the timeline starts with it alone.
	Workspace string `json:"workspace"`
	Only      bool   `json:"only"`
	// Chosen says that a flag has named the workspace or its policy.
	Chosen bool `json:"chosen"`
}

func (s *Server) session(context.Context, struct{}) (sessionResponse, error) {
	return sessionResponse{
		Token: s.token, Workspace: s.current.Name,
		Only:   s.named && s.current.TracePath == "",
		Chosen: s.named || s.current.PolicyPath != "",
	}, nil
}

// jsonHandler serves a function whose argument and result are JSON.
func jsonHandler[In, Out any](f func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&in); err != nil {
			writeError(w, http.StatusBadRequest, fmt.Errorf("the request is not JSON of up to 1 MiB: %w", err))
			return
		}
		out, err := f(r.Context(), in)
		switch {
		case errors.Is(err, policy.ErrChanged):
			writeError(w, http.StatusConflict, err)
		case err != nil:
			writeError(w, http.StatusUnprocessableEntity, err)
		default:
			writeJSON(w, http.StatusOK, out)
		}
	}
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the page may have been closed
}
