package swap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// Judged says how the policy has allowed a request.
type Judged struct {
	Actions []protocols.Action
	// ByDecoder says that the rule is one of a decoded protocol, and not one about methods and paths.
	ByDecoder bool
}

func (j Judged) isS3() bool {
	return slices.ContainsFunc(j.Actions, func(a protocols.Action) bool { return strings.HasPrefix(a.Verb, "s3:") })
}

func (j Judged) onlyReads() bool {
	return !slices.ContainsFunc(j.Actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
}

// signer is what is known of a signature that was not made with placeholder keys.
type signer uint8

const (
	noStranger signer = iota
	// strangersLink is a GET or HEAD that a third party has presigned, and strangersUpload any other such request.
	// A signature in a header is refused as any foreign credential is.
	strangersLink
	strangersUpload
	// delegated is a request that an allowed server has handed out.
	delegated
)

// checkSigner refuses the signatures that findSignature has read, and that could do harm where the request is going.
func (p *Plan) checkSigner(j Judged) error {
	s := p.signing
	switch {
	case s != nil && !s.verified.CoversHost() && !j.isS3() && !s.NamesExactly(p.to):
		// Anyone can have a server under amazonaws.com, and could send such a signature on to S3.
		return errors.New("a form's or a version 2 signature would work at any host, so verbot makes one only for S3; " +
			"write an allow aws rule")
	case j.ByDecoder && (p.signer == strangersUpload || p.signer == strangersLink && (!j.onlyReads() || p.expectsKeys)):
		return fmt.Errorf("it is presigned with a third party's keys, and is no plain download, so it could send data to their account; "+
			"to allow that, put a web rule for %s and its method and path before the allow aws rule", p.to.Host)
	}
	return nil
}

func (c *Issued) NamesExactly(to protocols.Endpoint) bool {
	return slices.ContainsFunc(c.Hosts, func(h Host) bool { return !h.Wildcard && h.Matches(to) })
}

// isSigned reports whether a header is part of a signature that is either replaced or delegated.
func (p *Plan) isSigned(header string) bool {
	return (p.signing != nil || p.signer == delegated) && slices.Contains(signatureHeaders, header)
}

var signatureHeaders = []string{"Authorization", "X-Amz-Security-Token"}

// AcceptsDelegations reports whether any credential is AWS's.
func (s *Set) AcceptsDelegations() bool {
	if s == nil {
		return false
	}
	for _, c := range s.byName {
		if c.Kind == AWS {
			return true
		}
	}
	return false
}

// Delegate lets requests that an allowed server has signed pass with that signature, for their URL and method only.
func (s *Set) Delegate(requests []protocols.Request) {
	for i := range requests {
		s.vault.delegations.add(&requests[i])
	}
}

// maxDelegations is how many are surely remembered. git-lfs asks for 100 at a time.
const maxDelegations = 50_000

type requestDigest [sha256.Size]byte

// delegations is a set of requests, which forgets the older half when it is full.
type delegations struct {
	mu           sync.Mutex
	newer, older map[requestDigest]bool
}

func digestOf(r *protocols.Request) requestDigest {
	parts := [][]string{{r.Method, r.To.String(), r.Path, r.Query}}
	for _, name := range signatureHeaders {
		parts = append(parts, r.Header[name])
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q", parts))
}

func (d *delegations) add(r *protocols.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newer == nil || len(d.newer) >= maxDelegations {
		d.newer, d.older = map[requestDigest]bool{}, d.newer
	}
	d.newer[digestOf(r)] = true
}

func (d *delegations) has(r *protocols.Request) bool {
	digest := digestOf(r)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.newer[digest] || d.older[digest]
}
