package dnsrecords

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// A fakeUpstream notes each name, and answers after a delay.
type fakeUpstream struct {
	delay time.Duration
	err   error

	mu              sync.Mutex
	asked, reported []string
}

func (f *fakeUpstream) note(list *[]string, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, text)
}

func (f *fakeUpstream) LookupTXT(_ context.Context, name string) ([]string, error) {
	f.note(&f.asked, name)
	time.Sleep(f.delay)
	if f.err != nil {
		return nil, f.err
	}
	return []string{""}, nil
}

func (f *fakeUpstream) LookupSRV(_ context.Context, _, _, name string) (string, []*net.SRV, error) {
	f.note(&f.asked, name)
	return "", nil, nil
}

func (f *fakeUpstream) LookupMX(_ context.Context, name string) ([]*net.MX, error) {
	f.note(&f.asked, name)
	return nil, nil
}

func (f *fakeUpstream) resolver() *Resolver {
	return &Resolver{
		Upstream: f,
		Allows:   func(host string) bool { return host == "db.test" || host == "_own._tcp.db.test" },
		Report:   func(_ Query, outcome string) { f.note(&f.reported, outcome) },
	}
}

func TestOnlyNamesOfThePolicyAreSent(t *testing.T) {
	var upstream fakeUpstream
	r := upstream.resolver()
	for _, q := range []Query{
		{"_mongodb._tcp.db.test", dnsmessage.TypeSRV}, {"_own._tcp.db.test", dnsmessage.TypeSRV},
		{"_dmarc.db.test", dnsmessage.TypeTXT}, {"db.test", dnsmessage.TypeMX},
		{"_http._tcp.db.test", dnsmessage.TypeSRV}, {"_mongodb._tcp._mongodb._tcp.db.test", dnsmessage.TypeSRV},
		{"_mongodb._tcp.db.test", dnsmessage.TypeTXT}, {"data.db.test", dnsmessage.TypeMX}, {"db.test", dnsmessage.TypeNS},
	} {
		if _, err := r.Lookup(q.Name, q.Type); err != nil {
			t.Errorf("%v: %v", q, err)
		}
	}
	want := []string{"_mongodb._tcp.db.test.", "_own._tcp.db.test.", "_dmarc.db.test.", "db.test."}
	if !slices.Equal(upstream.asked, want) {
		t.Errorf("the resolver was asked for %q, want %q", upstream.asked, want)
	}
}

func TestASlowLookupServesTheClientsNextQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream := fakeUpstream{delay: clientWait + time.Second}
		r := upstream.resolver()
		if _, err := r.Lookup("db.test", dnsmessage.TypeTXT); !errors.Is(err, errSlow) {
			t.Errorf("the first query: %v", err)
		}
		records, err := r.Lookup("db.test", dnsmessage.TypeTXT)
		if len(records) != 1 || len(upstream.asked) != 1 {
			t.Errorf("the second query got %v (%v), after look-ups of %q", records, err, upstream.asked)
		}
	})
}

func TestAnOutcomeIsKeptForItsLifetime(t *testing.T) {
	for _, c := range []struct {
		err      error
		fails    bool
		lifetime time.Duration
	}{
		{lifetime: responseLifetime},
		{err: &net.DNSError{IsNotFound: true}, lifetime: responseLifetime},
		{err: &net.DNSError{IsTimeout: true}, fails: true, lifetime: failureLifetime},
	} {
		synctest.Test(t, func(t *testing.T) {
			upstream := fakeUpstream{err: c.err}
			r := upstream.resolver()
			for _, want := range []int{1, 1, 2} {
				_, err := r.Lookup("db.test", dnsmessage.TypeTXT)
				if (err != nil) != c.fails || len(upstream.asked) != want {
					t.Errorf("with %#v: got %v after %d look-ups, want %d", c.err, err, len(upstream.asked), want)
				}
				time.Sleep(c.lifetime * 2 / 3)
			}
		})
	}
}

func TestAFloodOfMadeUpNamesDoesNotFloodTheTrace(t *testing.T) {
	var upstream fakeUpstream
	r := upstream.resolver()
	for i := range 10_000 {
		records, err := r.Lookup(fmt.Sprint(i/2, ".db.test"), dnsmessage.TypeTXT)
		if records != nil || err != nil {
			t.Fatalf("got %v, %v", records, err)
		}
	}
	if len(upstream.reported) != maxRefusals || upstream.asked != nil {
		t.Errorf("%d were reported, and %q sent", len(upstream.reported), upstream.asked)
	}
}
