// Package mcphost runs stdio MCP servers on the host, and serves them over streamable HTTP to the one proxy that has its key.
// It applies no policy: the proxy has done that.
package mcphost

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

const (
	// Domain is what the hosts of these servers end in, as do the names in the certificate. Path is where each is.
	Domain = "verbot.internal"
	Path   = "/mcp"

	maxSessions    = 16 // of one server
	maxMessageSize = 32 << 20
	sessionHeader  = "Mcp-Session-Id"
)

var errPolicyChanged = errors.New("the policy has just changed; try again")

// A Host listens on loopback, where anyone can connect. TLS keeps the access key from any process that binds the port later.
type Host struct {
	// Endpoint is where it listens, and Certificate is what it presents.
	Endpoint    protocols.Endpoint
	Certificate *x509.Certificate

	server      *http.Server
	guardSecret func(swap.Secret)
	warn        func(string)

	mu       sync.Mutex
	programs map[string]*Program // by ServerName
	sessions map[string]*session // by id
}

// Start begins to listen. guardSecret is called with each secret before a program gets it, and warn with the reason why a
// program failed.
func Start(guardSecret func(swap.Secret), warn func(string)) (*Host, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		DNSNames: []string{"*." + Domain}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	h := &Host{guardSecret: guardSecret, warn: warn, programs: map[string]*Program{}, sessions: map[string]*session{}}
	h.Certificate, err = x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
	})
	if err != nil {
		return nil, err
	}
	h.Endpoint = protocols.Endpoint{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).AddrPort().Port()}
	h.server = &http.Server{
		Handler: http.HandlerFunc(h.serve), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go h.server.Serve(listener) //nolint:errcheck // it returns only when Close is called
	return h, nil
}

// Add serves more programs, in addition to the current ones.
func (h *Host) Add(programs []*Program) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.add(programs)
}

func (h *Host) add(programs []*Program) {
	for _, p := range programs {
		h.programs[p.ServerName()] = p
	}
}

// Set replaces the programs, and ends the sessions of those that have gone or changed.
func (h *Host) Set(programs []*Program) {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.programs)
	h.add(programs)
	for _, s := range h.sessions {
		if h.programs[s.program.ServerName()] == nil {
			h.endSession(s)
		}
	}
}

// Close ends every program.
func (h *Host) Close() {
	h.server.Close()
	h.Set(nil)
}

// endSession is called with the lock held.
func (h *Host) endSession(s *session) {
	delete(h.sessions, s.id)
	s.cancel(errEnded)
}

func (h *Host) serve(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+accessKey())) != 1 {
		writeError(w, http.StatusForbidden, nil, "this port serves only the proxy of its own workspace")
		return
	}
	to, _ := protocols.ParseEndpoint(r.Host, 443) // a bad one names no program
	id := r.Header.Get(sessionHeader)
	h.mu.Lock()
	program, s := h.programs[r.TLS.ServerName], h.sessions[id]
	h.mu.Unlock()
	switch {
	case program == nil:
		writeError(w, http.StatusNotFound, nil, errPolicyChanged.Error())
	case program.Host != to.Host || r.RequestURI != Path:
		writeError(w, http.StatusNotFound, nil, "the MCP server is at "+Path)
	case id != "" && (s == nil || s.program.ServerName() != r.TLS.ServerName):
		writeError(w, http.StatusNotFound, nil, "the session has ended; start a new one")
	case r.Method == http.MethodPost:
		h.post(w, r, program, s)
	case r.Method == http.MethodGet && s != nil:
		s.exchange(w, r, nil)
	case r.Method == http.MethodDelete && s != nil:
		s.cancel(errEnded)
		w.WriteHeader(http.StatusNoContent)
	default:
		writeError(w, http.StatusMethodNotAllowed, nil, "this server speaks streamable HTTP; start with a POST of initialize")
	}
}

func (h *Host) post(w http.ResponseWriter, r *http.Request, program *Program, s *session) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessageSize))
	var messages []message
	if err == nil {
		messages, err = parseMessages(body)
	}
	if err != nil {
		writeError(w, http.StatusBadRequest, nil, "the body cannot be read: "+err.Error())
		return
	}
	if first := messages[0]; s == nil {
		if first.method != "initialize" || first.id == nil {
			writeError(w, http.StatusBadRequest, first.id, "this server needs a session; start with initialize")
			return
		}
		s, err = h.openSession(r, program)
		if err != nil {
			writeError(w, http.StatusInternalServerError, first.id, err.Error())
			return
		}
		w.Header().Set(sessionHeader, s.id)
	}
	s.exchange(w, r, messages)
}

// openSession starts a session. Its error is safe to show to the guest.
func (h *Host) openSession(r *http.Request, program *Program) (*session, error) {
	secrets, err := program.readSecrets(r.Context())
	if sourceErr, ok := errors.AsType[*swap.SourceError](err); ok {
		h.warn(fmt.Sprintf("%v (%v)", sourceErr, sourceErr.Err))
	}
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets {
		h.guardSecret(secret)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.programs[program.ServerName()] == nil {
		return nil, errPolicyChanged
	}
	if err := h.evictIdleSession(program); err != nil {
		return nil, err
	}
	s, err := startSession(program, secrets, func(s *session, failure error) {
		h.mu.Lock()
		h.endSession(s)
		h.mu.Unlock()
		if failure != nil {
			h.warn(fmt.Sprintf("the MCP server %s has ended: %v", program.Name, failure))
		}
	})
	if err != nil {
		h.warn(fmt.Sprintf("the MCP server %s could not be started: %v", program.Name, err))
		return nil, errors.New("the server could not be started on the host; the user has been told why")
	}
	h.sessions[s.id] = s
	return s, nil
}

// evictIdleSession ends the session that has been idle for longest, if the limit is reached. Many clients exit without ending
// theirs.
func (h *Host) evictIdleSession(program *Program) error {
	own := slices.DeleteFunc(slices.Collect(maps.Values(h.sessions)), func(s *session) bool { return s.program.Host != program.Host })
	if len(own) < maxSessions {
		return nil
	}
	own = slices.DeleteFunc(own, func(s *session) bool { return s.idleSince().IsZero() })
	if len(own) == 0 {
		return fmt.Errorf("the server has %d sessions in use, which is the limit; close one", maxSessions)
	}
	h.endSession(slices.MinFunc(own, func(a, b *session) int { return a.idleSince().Compare(b.idleSince()) }))
	return nil
}

func writeError(w http.ResponseWriter, status int, id []byte, why string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(errorResponse(id, why)) // an error means that the client has gone
}
