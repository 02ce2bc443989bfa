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
	paths, lists set
}

// A digest stands for strings whose length the guest chooses.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

type set map[digest]bool

func (s *set) add(d digest) {
	if *s == nil {
		*s = set{}
	}
	for old := range *s {
		if len(*s) < maxRemembered {
			break
		}
		delete(*s, old)
	}
	(*s)[d] = true
}

func (s *Sessions) locked(do func()) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
	}
}

func (s *Sessions) open(to protocols.Endpoint, path string) {
	s.locked(func() { s.paths.add(digestOf(to.Canonical().String(), bare(path))) })
}

func (s *Sessions) opened(to protocols.Endpoint, path string) (yes bool) {
	s.locked(func() { yes = s.paths[digestOf(to.Canonical().String(), bare(path))] })
	return yes
}

// sent notes a request, whose answer may come on another stream.
func (s *Sessions) sent(at place, id string, isList bool) {
	s.locked(func() {
		if key := digestOf(at.server, at.session, id); isList {
			s.lists.add(key)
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
