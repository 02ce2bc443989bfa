package workspace

import (
	"net"

	"verbot/internal/trace"
	"verbot/internal/workspace/dnsrecords"
)

// newRecordResolver returns what answers the guest's queries for SRV, TXT and MX records.
func (h *host) newRecordResolver() *dnsrecords.Resolver {
	return &dnsrecords.Resolver{
		Upstream: net.DefaultResolver,
		Allows:   func(host string) bool { return h.current.Load().Firewall.AllowsByName(host) },
		Report: func(q dnsrecords.Query, outcome string) {
			p := h.current.Load()
			redact := p.credentials.Redact
			h.record(&trace.Record{
				Kind: trace.Lookup, Policy: p.Hash, Method: q.TypeName(), Host: redact(q.Name), Message: redact(outcome),
			})
		},
	}
}
