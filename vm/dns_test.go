package vm

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// FuzzResolver holds that an answer leads only to loopback, or to an address that stands for the very name that was asked.
func FuzzResolver(f *testing.F) {
	for _, question := range []string{
		"\x03API\x04test\x00\x00\x01", "\x09localhost\x00\x00\x1c", "\x01a\xc0\x0c\x00\x01", "\x03a.b\x00\x00\x01", "\x04arpa\x00\x00\x0c",
	} {
		f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" + question + "\x00\x01"))
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		message, err := readDNS(bytes.NewReader(query))
		if err == nil && !bytes.HasPrefix(query[2:], message) {
			t.Errorf("over TCP it is read as %q", message)
		}
		r := &resolver{ipv6: true}
		response := r.respond(query)
		if response == nil {
			return
		}
		var m dnsmessage.Message
		if err := m.Unpack(response); err != nil || !bytes.Equal(response[:2], query[:2]) || r.respond(response) != nil {
			t.Fatalf("the response is %q (%v)", response, err)
		}
		for _, answer := range m.Answers {
			var addr netip.Addr
			switch body := answer.Body.(type) {
			case *dnsmessage.AResource:
				addr = netip.AddrFrom4(body.A)
			case *dnsmessage.AAAAResource:
				addr = netip.AddrFrom16(body.AAAA)
			}
			name := r.names.host(addr)
			if !addr.IsLoopback() && !strings.EqualFold(name+".", m.Questions[0].Name.String()) {
				t.Errorf("%q got %v, which is %q", m.Questions[0].Name, addr, name)
			}
		}
	})
}
