// Package ui serves the local page: the timeline, the questions and the rules of every workspace.
// It trusts whoever has its token. All that it reads from a trace may be the guest's.
package ui

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verbot/internal/ui/uiport"
	"verbot/internal/workspace"
)

//go:embed page
var embedded embed.FS

// A Server is one launch of the page.
type Server struct {
	// current is the workspace that the flags or the working directory name, and named says that a flag did.
	current *workspace.Workspace
	named   bool

	listener net.Listener
	address  netip.AddrPort
	release  func()

	token, ticket string
	ticketSpent   atomic.Bool

	// traces has the paths of the traces that workspaces have had since the launch.
	traces   map[string]bool
	tracesMu sync.Mutex

	saving sync.Mutex
}

// Listen opens a port of the loopback, which no workspace's proxy dials from then on.
func Listen(address string, here *workspace.Workspace, named bool) (*Server, error) {
	at, err := netip.ParseAddrPort(strings.Replace(address, "localhost:", "127.0.0.1:", 1))
	at = netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
	if err != nil || !at.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address with a port, such as 127.0.0.1:7070; "+
			"to reach the page from another machine, forward its port with ssh -L", address)
	}
	if err := checkFiles(here); err != nil {
		return nil, err
	}
	if at.Port() == 0 { // the port is claimed before anything can connect, so it has to be known first
		probe, err := net.Listen("tcp", at.String())
		if err != nil {
			return nil, err
		}
		at = netip.AddrPortFrom(at.Addr(), probe.Addr().(*net.TCPAddr).AddrPort().Port())
		probe.Close()
	}
	s := &Server{current: here, named: named, address: at, token: rand.Text(), ticket: rand.Text()}
	s.release, err = uiport.Claim(here.Dirs, at.Port())
	if err != nil {
		return nil, err
	}
	s.listener, err = net.Listen("tcp", at.String())
	if err != nil {
		s.release()
		return nil, fmt.Errorf("%w; name another port with --listen", err)
	}
	return s, nil
}

// checkFiles refuses what the flags name and the page could never show. A trace may be yet to come.
func checkFiles(w *workspace.Workspace) (err error) {
	if info, err := os.Stat(w.TracePath); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the trace %s is not a regular file", w.TracePath)
	}
	if w.PolicyPath == "" {
		return nil
	}
	if _, err := os.Stat(w.PolicyPath); err != nil {
		return fmt.Errorf("the policy cannot be read: %w", err)
	}
	w.PolicyPath, err = filepath.Abs(w.PolicyPath)
	return err
}

// URL returns the page's address. The token is in the fragment, which a browser sends to nobody.
func (s *Server) URL() string { return fmt.Sprintf("http://%s/#token=%s", s.address, s.token) }

// OneTimeURL returns an address that works once. It is for a browser's command line, which other users can read.
func (s *Server) OneTimeURL() string { return fmt.Sprintf("http://%s/#token=%s", s.address, s.ticket) }

// Serve serves the page until the context ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives up the port.
func (s *Server) Close() {
	s.listener.Close()
	s.saving.Lock() // let a save in progress finish, with its pin
	defer s.saving.Unlock()
	s.release()
}

func (s *Server) handler() http.Handler {
	page, _ := fs.Sub(embedded, "page") // it is embedded
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("POST /api/session", jsonHandler(s.session))
	mux.Handle("POST /api/state", jsonHandler(s.state))
	mux.Handle("POST /api/control", jsonHandler(s.control))
	mux.Handle("POST /api/older", jsonHandler(s.older))
	mux.Handle("POST /api/newer", jsonHandler(s.newer))
	mux.Handle("POST /api/rules", jsonHandler(s.rules))
	mux.Handle("POST /api/offer", jsonHandler(s.offer))
	mux.Handle("POST /api/preview", jsonHandler(s.preview))
	mux.Handle("POST /api/save", jsonHandler(s.save))
	return s.authorize(mux)
}
