package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"verbot/protocols"
	"verbot/swap"
)

// Each round is all that credentials add to a decision: the tripwire, the plan, the search for leaks, and scrubbing a header.
func BenchmarkScale(b *testing.B) {
	for _, n := range []int{1, 100} {
		b.Run(fmt.Sprint(n, " credentials"), func(b *testing.B) {
			var rules strings.Builder
			for i := 1; i < n; i++ {
				b.Setenv(fmt.Sprint("T", i), fmt.Sprintf("%x", digest(fmt.Sprint(i))))
				fmt.Fprintf(&rules, "credential c%d token hosts=h%[1]d.example.test from=env:T%[1]d\n", i)
			}
			l := newLab(b, rules.String()+"allow web api.example.test"+withToken, nil)
			p := l.proxy.current.Load()
			r := &protocols.Request{
				To: protocols.Endpoint{Host: "api.example.test", Port: 443}, Method: "GET", Path: "/v1/items",
				Header: http.Header{"Authorization": {"Bearer " + l.placeholder}, "User-Agent": {"curl/8.5.0"}},
			}
			for b.Loop() {
				p.Credentials.Tripwire(r.To).CheckHead(r, r.To.Host)
				p.Decide(r)
				must(p.Credentials.Plan(r, swap.RequestInfo{Encrypted: true})).Scrubber().Header(http.Header{
					"Content-Type": {"application/json"},
				})
				p.Credentials.Leaks(r)
			}
		})
	}
}
