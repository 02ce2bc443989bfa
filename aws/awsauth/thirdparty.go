package awsauth

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/sigv4"
	"verbot/swap"
)

// A thirdParty is what is known of a signature that was not made with placeholder keys. One in a header is refused as any
// foreign credential is, unless it is delegated.
type thirdParty uint8

const (
	noThirdParty thirdParty = iota
	// presignedDownload is a GET or HEAD that a third party has presigned, and presignedUpload any other such request.
	presignedDownload
	presignedUpload
	// delegated is a request that an allowed server has handed out.
	delegated
)

func thirdPartyOf(v *swap.Vault, r *protocols.Request, signature *sigv4.Signature) thirdParty {
	switch {
	case signature == nil && hasSignedForm(r):
		return presignedUpload
	case signature == nil:
		return noThirdParty
	case swap.State[delegations](v).has(r):
		return delegated
	case !signature.Presigned:
		return noThirdParty
	case r.IsGetOrHead() && len(r.Body) == 0:
		return presignedDownload
	}
	return presignedUpload
}

// hasSignedForm reports whether a URL-encoded body has a signature, as the query protocol allows.
func hasSignedForm(r *protocols.Request) bool {
	for name := range swap.Params(r) {
		if strings.EqualFold(name, "AWSAccessKeyId") || strings.EqualFold(name, "X-Amz-Credential") {
			return true
		}
	}
	return false
}

// check refuses a third party's signature where a rule of a decoded protocol has allowed the request, and it could do harm.
func (t thirdParty) check(r *protocols.Request, info swap.RequestInfo) error {
	writes := slices.ContainsFunc(info.Actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
	mayUpload := t == presignedUpload || t == presignedDownload && (writes || asksForKeys(r))
	if !info.ByDecoder || !mayUpload {
		return nil
	}
	return fmt.Errorf("it is presigned with a third party's keys, and is no plain download, so it could send data to their account; "+
		"to allow that, put a web rule for %s and its method and path before the allow aws rule", r.To.Host)
}

func delegate(v *swap.Vault, requests []protocols.Request) {
	for i := range requests {
		swap.State[delegations](v).add(&requests[i])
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
