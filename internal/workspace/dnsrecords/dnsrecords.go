// Package dnsrecords looks up SRV, TXT and MX records for a guest. The host's resolver is asked only about names that the
// policy spells out, alone or behind a well-known label, so that a query can carry no data out. The query is made anew:
// its id, letter case and EDNS options are not the guest's.
package dnsrecords

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// A client waits for less than the 5 seconds after which glibc asks again. The look-up goes on, for that second query.
	clientWait    = 4 * time.Second
	lookupTimeout = 20 * time.Second
	// How long an outcome is kept. This bounds the queries that a guest can cause.
	responseLifetime, failureLifetime = 30 * time.Second, 5 * time.Second
	// maxRefusals bounds the refused queries that are remembered, and so reported, within responseLifetime.
	maxRefusals = 64
)

// prefixes are the labels that may stand before an allowed name.
//
// _http._tcp, _https._tcp, _grpclb._tcp and _grpc_config are left out on purpose. apt and gRPC ask for them unbidden,
// and would leave the allowed host for one that no rule names.
var prefixes = map[dnsmessage.Type][]string{
	dnsmessage.TypeSRV: {
		"_mongodb._tcp", "_mysql._tcp", "_mysqlx._tcp", "_postgresql._tcp", "_redis._tcp", "_couchbase._tcp", "_couchbases._tcp",
		"_etcd-client._tcp", "_etcd-client-ssl._tcp", "_amqp._tcp", "_amqps._tcp", "_mqtt._tcp", "_secure-mqtt._tcp", "_nats._tcp",
		"_ldap._tcp", "_ldaps._tcp", "_kerberos._tcp", "_imap._tcp", "_imaps._tcp", "_pop3s._tcp", "_submission._tcp",
		"_submissions._tcp", "_jmap._tcp", "_caldavs._tcp", "_carddavs._tcp", "_autodiscover._tcp", "_sip._tcp", "_sips._tcp",
		"_xmpp-client._tcp", "_xmpps-client._tcp", "_xmpp-server._tcp", "_matrix._tcp", "_matrix-fed._tcp", "_minecraft._tcp",
	},
	dnsmessage.TypeTXT: {"_dmarc", "_mta-sts", "_kerberos"},
}

// A Query asks for the records of one type. Its name is in lower case, and has no final dot.
type Query struct {
	Name string
	Type dnsmessage.Type
}

// TypeName returns the type as a zone file spells it.
func (q Query) TypeName() string { return strings.TrimPrefix(q.Type.String(), "Type") }

// host returns the name without its well-known prefix.
func (q Query) host() string {
	for _, prefix := range prefixes[q.Type] {
		if host, ok := strings.CutPrefix(q.Name, prefix+"."); ok {
			return host
		}
	}
	return q.Name
}

// An Upstream is the host's resolver, as net.Resolver is.
type Upstream interface {
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
	LookupTXT(ctx context.Context, name string) ([]string, error)
	LookupMX(ctx context.Context, name string) ([]*net.MX, error)
}

// A Resolver serves one guest. It is safe for concurrent use.
type Resolver struct {
	Upstream Upstream
	// Allows reports whether a rule names a host exactly and allows it. It is called for each query, so a reload applies at once.
	Allows func(host string) bool
	// Report is called with the outcome of each query that was sent or refused, but not for its repeats.
	Report func(q Query, outcome string)

	mu      sync.Mutex
	lookups map[Query]*lookup
	refused map[Query]bool
}

// A lookup has its outcome once done is closed.
type lookup struct {
	done    chan struct{}
	records []dnsmessage.ResourceBody
	err     error
}

var errSlow = errors.New("the host's resolver has not answered yet")

// Lookup returns a name's records. A name that may not be looked up has none.
func (r *Resolver) Lookup(name string, recordType dnsmessage.Type) ([]dnsmessage.ResourceBody, error) {
	q := Query{name, recordType}
	if !r.Allows(q.host()) && !r.Allows(q.Name) {
		r.refuse(q)
		return nil, nil
	}
	l := r.findOrStart(q)
	select {
	case <-l.done:
		return l.records, l.err
	case <-time.After(clientWait):
		return nil, errSlow
	}
}

func (r *Resolver) refuse(q Query) {
	r.mu.Lock()
	if r.refused == nil {
		r.refused = map[Query]bool{}
		time.AfterFunc(responseLifetime, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.refused = nil
		})
	}
	isNew := !r.refused[q] && len(r.refused) < maxRefusals
	if isNew {
		r.refused[q] = true
	}
	isLast := len(r.refused) == maxRefusals
	r.mu.Unlock()
	if !isNew {
		return
	}
	outcome := fmt.Sprintf("not looked up, since no allow rule that holds names %s exactly", q.host())
	if isLast {
		outcome += fmt.Sprintf("; more such queries go unrecorded for up to %v", responseLifetime)
	}
	r.Report(q, outcome)
}

// findOrStart returns the look-up that is under way or recent, and starts one if there is none.
func (r *Resolver) findOrStart(q Query) *lookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.lookups[q]; l != nil {
		return l
	}
	if r.lookups == nil {
		r.lookups = map[Query]*lookup{}
	}
	l := &lookup{done: make(chan struct{})}
	r.lookups[q] = l
	go r.run(q, l)
	return l
}

func (r *Resolver) run(q Query, l *lookup) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	records, err := r.send(ctx, q)
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	notFound := dnsErr != nil && dnsErr.IsNotFound
	lifetime := responseLifetime
	if err != nil && !notFound && len(records) == 0 { // with an error, net still returns the records that are well-formed
		l.err, lifetime = err, failureLifetime
		r.Report(q, "failed: "+err.Error())
	} else {
		l.records = records
		r.Report(q, fmt.Sprintf("records found: %d", len(records)))
	}
	time.AfterFunc(lifetime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.lookups, q)
	})
}

func (r *Resolver) send(ctx context.Context, q Query) (records []dnsmessage.ResourceBody, err error) {
	name := q.Name + "." // so that no search domain is tried
	switch q.Type {
	case dnsmessage.TypeSRV:
		_, services, err := r.Upstream.LookupSRV(ctx, "", "", name)
		for _, s := range services {
			if target, err := dnsmessage.NewName(s.Target); err == nil {
				records = append(records, &dnsmessage.SRVResource{Priority: s.Priority, Weight: s.Weight, Port: s.Port, Target: target})
			}
		}
		return records, err
	case dnsmessage.TypeMX:
		exchangers, err := r.Upstream.LookupMX(ctx, name)
		for _, mx := range exchangers {
			if host, err := dnsmessage.NewName(mx.Host); err == nil {
				records = append(records, &dnsmessage.MXResource{Pref: mx.Pref, MX: host})
			}
		}
		return records, err
	case dnsmessage.TypeTXT:
		texts, err := r.Upstream.LookupTXT(ctx, name)
		for _, text := range texts {
			records = append(records, &dnsmessage.TXTResource{TXT: characterStrings(text)})
		}
		return records, err
	}
	return nil, nil
}

// characterStrings splits the text of one record, which net has joined, into strings that fit (RFC 1035, 3.3).
func characterStrings(text string) []string {
	if text == "" {
		return []string{""}
	}
	var parts []string
	for part := range slices.Chunk([]byte(text), 255) {
		parts = append(parts, string(part))
	}
	return parts
}
