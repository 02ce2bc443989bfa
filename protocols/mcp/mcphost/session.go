package mcphost

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

const maxBacklog = 64 // messages that wait for a client to open a stream

var errEnded = errors.New("the session was ended")

// A session is one client's process of a program.
type session struct {
	id      string
	program *Program
	ctx     context.Context
	cancel  context.CancelCauseFunc

	writeMu sync.Mutex
	stdin   io.Writer

	mu       sync.Mutex
	streams  []*stream // the oldest first
	backlog  []protocols.JSON
	lastUsed time.Time
}

// A stream is an open HTTP response.
type stream struct {
	// pending has the ids of the requests that still need a response. It is empty for a GET, which only listens.
	pending map[string]protocols.JSON
	lines   chan delivery
	closed  chan struct{}
}

// A delivery is a message for a stream. It has no line if the request has been cancelled.
type delivery struct {
	line protocols.JSON
	// requestKey is the idKey of the request that it responds to, if any.
	requestKey string
}

// startSession starts a program. ended is called when it is over, with an error if it stopped unasked.
func startSession(p *Program, secrets map[string]swap.Secret, ended func(*session, error)) (*session, error) {
	childEnd, stopPipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	cmd, err := p.command(secrets, childEnd)
	if err != nil {
		return nil, errors.Join(err, stopPipe.Close())
	}
	var stderr tailBuffer
	stdout, sink := io.Pipe()
	cmd.Stdout, cmd.Stderr = sink, &stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stopPipe.Close())
	}
	s := &session{id: rand.Text(), program: p, stdin: stdin, lastUsed: time.Now()}
	scrub := scrubberOf(secrets)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, func() {
		stdin.Close()
		stopPipe.Close()
		stdout.Close()
	})
	go func() {
		err := cmp.Or(cmd.Wait(), errors.New("exit status 0"))
		sink.CloseWithError(fmt.Errorf("%w: %s", err, stderrSummary(scrub(string(stderr)))))
	}()
	go func() {
		err := s.relay(stdout, scrub)
		if s.ctx.Err() != nil {
			err = nil
		}
		ended(s, err)
	}()
	return s, nil
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-64<<10):]
	return len(p), nil
}

func stderrSummary(output string) string {
	output = strings.TrimSpace(output)
	return cmp.Or(output[max(0, len(output)-300):], "it said nothing")
}

// relay passes on what the program writes, until that fails.
func (s *session) relay(stdout io.Reader, scrub func(string) string) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("verbot failed on what it wrote (%v)", v)
		}
	}()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessageSize)
	for lines.Scan() {
		messages, _ := parseMessages([]byte(scrub(lines.Text()))) // programs log here by mistake
		for _, m := range messages {
			if m.method != "" {
				s.deliverNotification(m.line)
			} else if m.id != nil {
				s.deliverResponse(m.id, m.line)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("it wrote a message larger than the limit of %d MiB", maxMessageSize>>20)
	}
	return lines.Err()
}

func (st *stream) deliver(d delivery) bool {
	select {
	case st.lines <- d:
		return true
	case <-st.closed:
		return false
	}
}

func (s *session) deliverResponse(id, line protocols.JSON) {
	var to *stream
	s.mu.Lock()
	if i := slices.IndexFunc(s.streams, func(st *stream) bool { return st.pending[idKey(id)] != nil }); i >= 0 {
		to = s.streams[i]
	}
	s.mu.Unlock()
	if to != nil {
		to.deliver(delivery{line, idKey(id)})
	}
}

// deliverNotification sends a message that the server has initiated on the latest stream, since it is most likely about that
// request.
func (s *session) deliverNotification(line protocols.JSON) {
	for {
		s.mu.Lock()
		if len(s.streams) == 0 {
			s.backlog = append(s.backlog[max(0, len(s.backlog)-maxBacklog+1):], line)
			s.mu.Unlock()
			return
		}
		to := s.streams[len(s.streams)-1]
		s.mu.Unlock()
		if to.deliver(delivery{line: line}) {
			return
		}
	}
}

// idleSince returns the zero time while a stream is open.
func (s *session) idleSince() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.streams) > 0 {
		return time.Time{}
	}
	return s.lastUsed
}

func (s *session) send(messages []message) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	for _, m := range messages {
		_, _ = fmt.Fprintf(s.stdin, "%s\n", m.line) // relay notices a program that has gone
		if m.method == "notifications/cancelled" {
			s.deliverResponse(m.line.Get("params", "requestId"), nil) // the program will not respond to it
		}
	}
}

// exchange sends messages, and streams the program's output until each request has its response. With no messages, it only
// listens.
func (s *session) exchange(w http.ResponseWriter, r *http.Request, messages []message) {
	st := &stream{pending: map[string]protocols.JSON{}, lines: make(chan delivery), closed: make(chan struct{})}
	for _, m := range messages {
		if m.method != "" && m.id != nil {
			st.pending[idKey(m.id)] = m.id
		}
	}
	if messages != nil && len(st.pending) == 0 {
		s.send(messages)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	backlog := s.attach(st)
	defer s.detach(st)
	go s.send(messages) // the program may answer the first before it reads the last

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	write := func(lines ...protocols.JSON) {
		for _, line := range lines {
			if line != nil {
				fmt.Fprintf(w, "event: message\ndata: %s\n\n", line)
			}
		}
		_ = http.NewResponseController(w).Flush() // the request's context tells of a client that has gone
	}
	write(backlog...)
	for messages == nil || len(st.pending) > 0 {
		select {
		case d := <-st.lines:
			s.mu.Lock()
			delete(st.pending, d.requestKey)
			s.mu.Unlock()
			write(d.line)
		case <-r.Context().Done():
			return
		case <-s.ctx.Done():
			for _, id := range st.pending {
				write(errorResponse(id, "the server "+s.program.Name+" ended on the host before it answered"))
			}
			return
		}
	}
}

func (s *session) attach(st *stream) (backlog []protocols.JSON) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams = append(s.streams, st)
	backlog, s.backlog = s.backlog, nil
	return backlog
}

func (s *session) detach(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams = slices.DeleteFunc(s.streams, func(other *stream) bool { return other == st })
	s.lastUsed = time.Now()
	close(st.closed)
}
