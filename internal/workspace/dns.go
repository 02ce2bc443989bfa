package workspace

import (
	"net"

	"verbot/internal/trace"
	"verbot/internal/workspace/dnsrecords"
)

// newRecordResolver returns the resolver for the guest's SRV, TXT and MX queries.
func (s *supervisor) newRecordResolver() *dnsrecords.Resolver {
	return &dnsrecords.Resolver{
		Upstream: net.DefaultResolver,
		Allows:   func(host string) bool { return s.current.Load().Firewall.AllowsByName(host) },
		Report: func(q dnsrecords.Query, outcome string) {
			redact := s.current.Load().credentials.Redact
			s.tracer.record(&trace.Record{Kind: trace.Lookup, Method: q.TypeName(), Host: redact(q.Name), Message: redact(outcome)})
		},
	}
}
