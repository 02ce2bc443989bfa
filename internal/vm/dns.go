package vm

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	hostname = "verbot"
	dnsPort  = 53
	dnsTTL   = 60 // seconds
)

// A resolver answers the guest's DNS from the table alone, so that no name can carry data out.
// Every name resolves: one that is not allowed gets its refusal from the proxy, with the reason.
type resolver struct {
	names nameTable
	ipv6  bool
}

// answer returns the response to a query, or nil if it deserves none.
func (r *resolver) answer(query []byte) []byte {
	defer func() { _ = recover() }() // a bug costs this query its answer, and ends nothing else
	var p dnsmessage.Parser
	h, err := p.Start(query)
	if err != nil || h.Response {
		return nil
	}
	m := dnsmessage.Message{Header: dnsmessage.Header{
		ID: h.ID, OpCode: h.OpCode, Response: true, RecursionDesired: h.RecursionDesired, RecursionAvailable: true,
	}}
	switch q, err := p.Question(); {
	case err != nil:
		m.RCode = dnsmessage.RCodeFormatError
	case h.OpCode != 0 || q.Class != dnsmessage.ClassINET:
		m.RCode, m.Questions = dnsmessage.RCodeNotImplemented, []dnsmessage.Question{q}
	default:
		m.Questions = []dnsmessage.Question{q}
		m.Answers, m.RCode = r.records(q)
	}
	response, _ := m.Pack() // nil if the name does not fit again
	return response
}

func (r *resolver) records(q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	if name == "" || strings.HasSuffix(name, ".arpa") && !strings.HasSuffix(name, ".home.arpa") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return nil, dnsmessage.RCodeNameError
	}
	address := func(loopback netip.Addr, in netip.Prefix) netip.Addr {
		if name == "localhost" || name == hostname || strings.HasSuffix(name, ".localhost") {
			return loopback
		}
		return slotAddr(in, r.names.slot(name))
	}
	record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: dnsTTL}}
	switch {
	case q.Type == dnsmessage.TypeA:
		record.Body = &dnsmessage.AResource{A: address(loopback4, synthetic4).As4()}
	case q.Type == dnsmessage.TypeAAAA && r.ipv6:
		record.Body = &dnsmessage.AAAAResource{AAAA: address(netip.IPv6Loopback(), synthetic6).As16()}
	default:
		return nil, dnsmessage.RCodeSuccess
	}
	return []dnsmessage.Resource{record}, dnsmessage.RCodeSuccess
}

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

const maxDNSMessage = 4096

func servePackets(conn net.PacketConn, answer func(query []byte) []byte) {
	for buf := make([]byte, maxDNSMessage); ; {
		n, from, err := conn.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if response := answer(buf[:n]); len(response) > 0 {
			_, _ = conn.WriteTo(response, from) // the client asks again
		}
	}
}

func (r *resolver) serveStream(conn net.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(10*time.Second)) == nil {
		if query, err := readDNS(conn); err != nil || writeDNS(conn, r.answer(query)) != nil {
			return
		}
	}
}

// readDNS and writeDNS frame a message as on TCP (RFC 1035, 4.2.2).
func readDNS(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	} else if size > maxDNSMessage {
		return nil, errors.New("the DNS message is too large")
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeDNS(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}
