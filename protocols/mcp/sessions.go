package mcp

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"verbot/protocols"
)

// maxRemembered bounds each set that a guest can add to.
const maxRemembered = 4096

// Sessions is what one workspace's servers have told its clients. It outlives each policy.
// The zero value is ready, and a nil one remembers nothing.
type Sessions struct {
	mu sync.Mutex
	// endpoints has the stream that announced each message endpoint, while it is open.
	endpoints map[digest]*place
	// paths are those at which a server has opened a session, and lists are the requests for tools.
	paths, lists bounded[bool]
	// openers has the name of the server that opened each session.
	openers bounded[string]
}

// A digest stands for strings whose length the guest chooses.
type digest [sha256.Size]byte

func (d digest) String() string { return fmt.Sprintf("%x", d[:12]) }

func digestOf(parts ...string) digest { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// A bounded map forgets an entry when it is full.
type bounded[V any] map[digest]V

func (s *bounded[V]) put(d digest, value V) {
	if *s == nil {
		*s = bounded[V]{}
	}
	for old := range *s {
		if len(*s) < maxRemembered {
			break
		}
		delete(*s, old)
	}
	(*s)[d] = value
}

func (s *Sessions) locked(do func()) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
	}
}

func (s *Sessions) open(to protocols.Endpoint, at place, id string) {
	s.locked(func() {
		s.paths.put(digestOf(to.Canonical().String(), bare(at.path)), true)
		if key := digestOf(to.Canonical().String(), id); s.openers[key] == "" {
			s.openers.put(key, digestOf(at.server).String())
		}
	})
}

// openedElsewhere returns a mark of the server that opened a session, if that is not the one named.
func (s *Sessions) openedElsewhere(to protocols.Endpoint, id, server string) (mark string) {
	s.locked(func() { mark = s.openers[digestOf(to.Canonical().String(), id)] })
	if mark == digestOf(server).String() {
		return ""
	}
	return mark
}

func (s *Sessions) opened(to protocols.Endpoint, path string) (yes bool) {
	s.locked(func() { yes = s.paths[digestOf(to.Canonical().String(), bare(path))] })
	return yes
}

// sent notes a request, whose answer may come on another stream.
func (s *Sessions) sent(at place, id string, isList bool) {
	s.locked(func() {
		if key := digestOf(at.server, at.session, id); isList {
			s.lists.put(key, true)
		} else {
			delete(s.lists, key)
		}
	})
}

func (s *Sessions) isList(at place, id string) (yes bool) {
	s.locked(func() { yes = s.lists[digestOf(at.server, at.session, id)] })
	return yes
}

func endpointKey(to protocols.Endpoint, path, query string) digest {
	if values, err := url.ParseQuery(query); err == nil {
		query = values.Encode() // clients differ in what they escape
	}
	return digestOf(to.Canonical().String(), bare(path), query)
}

// announce binds a message endpoint to a stream, until withdraw is called.
func (s *Sessions) announce(key digest, stream place) (withdraw func()) {
	s.locked(func() {
		if s.endpoints == nil {
			s.endpoints = map[digest]*place{}
		}
		s.endpoints[key] = &stream
	})
	return func() {
		s.locked(func() {
			if s.endpoints[key] == &stream {
				delete(s.endpoints, key)
			}
		})
	}
}

func (s *Sessions) announced(r *protocols.Request) (at place, ok bool) {
	if r.Method == http.MethodPost {
		key := endpointKey(r.To, r.Path, r.Query)
		s.locked(func() {
			if stream := s.endpoints[key]; stream != nil {
				at, ok = *stream, true
			}
		})
	}
	return at, ok
}
