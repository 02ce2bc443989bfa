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

// Sessions tracks the MCP sessions of one workspace, across reloads of the policy. The zero value is ready, and a nil one
// records nothing.
type Sessions struct {
	mu sync.Mutex
	// endpoints has the stream that announced each message endpoint, while it is open.
	endpoints map[digest]*serverTarget
	// paths has the paths at which a server has opened a session, and toolListRequests the tools/list requests.
	paths, toolListRequests boundedMap[bool]
	// openers has the name of the server that opened each session.
	openers boundedMap[string]
}

// A digest stands for strings whose length the guest chooses.
type digest [sha256.Size]byte

func (d digest) String() string { return fmt.Sprintf("%x", d[:12]) }

func digestOf(parts ...string) digest { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// A boundedMap drops an arbitrary entry when it is full.
type boundedMap[V any] map[digest]V

func (s *boundedMap[V]) put(d digest, value V) {
	if *s == nil {
		*s = boundedMap[V]{}
	}
	for old := range *s {
		if len(*s) < maxRemembered {
			break
		}
		delete(*s, old)
	}
	(*s)[d] = value
}

func (s *Sessions) withLock(do func()) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
	}
}

func (s *Sessions) recordOpened(to protocols.Endpoint, target serverTarget, id string) {
	s.withLock(func() {
		s.paths.put(digestOf(to.Canonical().String(), trimSlash(target.path)), true)
		if key := digestOf(to.Canonical().String(), id); s.openers[key] == "" {
			s.openers.put(key, digestOf(target.server).String())
		}
	})
}

// openedElsewhere returns a hash of the server that opened a session, or "" if that is the given server.
func (s *Sessions) openedElsewhere(to protocols.Endpoint, id, server string) (opener string) {
	s.withLock(func() { opener = s.openers[digestOf(to.Canonical().String(), id)] })
	if opener == digestOf(server).String() {
		return ""
	}
	return opener
}

func (s *Sessions) wasOpenedAt(to protocols.Endpoint, path string) (ok bool) {
	s.withLock(func() { ok = s.paths[digestOf(to.Canonical().String(), trimSlash(path))] })
	return ok
}

// recordRequest records a request, whose response may come on another stream.
func (s *Sessions) recordRequest(target serverTarget, id string, isList bool) {
	s.withLock(func() {
		if key := digestOf(target.server, target.session, id); isList {
			s.toolListRequests.put(key, true)
		} else {
			delete(s.toolListRequests, key)
		}
	})
}

func (s *Sessions) isToolList(target serverTarget, id string) (ok bool) {
	s.withLock(func() { ok = s.toolListRequests[digestOf(target.server, target.session, id)] })
	return ok
}

func endpointKey(to protocols.Endpoint, path, query string) digest {
	if values, err := url.ParseQuery(query); err == nil {
		query = values.Encode() // clients differ in what they escape
	}
	return digestOf(to.Canonical().String(), trimSlash(path), query)
}

// bindEndpoint binds a message endpoint to a stream, until withdraw is called.
func (s *Sessions) bindEndpoint(key digest, stream serverTarget) (withdraw func()) {
	s.withLock(func() {
		if s.endpoints == nil {
			s.endpoints = map[digest]*serverTarget{}
		}
		s.endpoints[key] = &stream
	})
	return func() {
		s.withLock(func() {
			if s.endpoints[key] == &stream {
				delete(s.endpoints, key)
			}
		})
	}
}

func (s *Sessions) boundStream(r *protocols.Request) (target serverTarget, ok bool) {
	if r.Method == http.MethodPost {
		key := endpointKey(r.To, r.Path, r.Query)
		s.withLock(func() {
			if stream := s.endpoints[key]; stream != nil {
				target, ok = *stream, true
			}
		})
	}
	return target, ok
}
