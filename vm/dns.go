package vm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	hostname = "verbot"
	dnsPort  = 53
	dnsTTL   = 60 // seconds
)

// A resolver answers the guest's queries for addresses from the table alone, so that no name can carry data out.
// Every name resolves: one that is not allowed gets its refusal from the proxy, with the reason.
type resolver struct {
	names nameTable
	ipv6  bool
	// lookup is the Spec's.
	lookup LookupFunc
}

// A LookupFunc returns the records of a type for a name, which is in lower case and has no final dot. It learns nothing
// else of the query. The guest gets an error as SERVFAIL.
type LookupFunc func(name string, recordType dnsmessage.Type) ([]dnsmessage.ResourceBody, error)

// needsLookup reports whether records of a type come from the LookupFunc.
func needsLookup(t dnsmessage.Type) bool {
	return t == dnsmessage.TypeSRV || t == dnsmessage.TypeTXT || t == dnsmessage.TypeMX
}

// respond returns the response to a query, or nil if the message is to be ignored.
func (r *resolver) respond(query []byte) []byte {
	defer func() { _ = recover() }() // a panic loses only this query's response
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
		m.RCode = dnsmessage.RCodeNotImplemented
		m.Questions = []dnsmessage.Question{q}
	default:
		m.Questions = []dnsmessage.Question{q}
		m.Answers, m.RCode = r.records(q)
	}
	response, err := m.Pack()
	if err != nil || len(response) > math.MaxUint16 {
		m.Answers, m.RCode = nil, dnsmessage.RCodeServerFailure
		response, _ = m.Pack() // nil if the name does not fit again
	}
	return response
}

func (r *resolver) records(q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	if name == "" || strings.HasSuffix(name, ".arpa") && !strings.HasSuffix(name, ".home.arpa") ||
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return nil, dnsmessage.RCodeNameError
	}
	if needsLookup(q.Type) && r.lookup != nil {
		return r.lookUpRecords(name, q)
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

func (r *resolver) lookUpRecords(name string, q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	bodies, err := r.lookup(name, q.Type)
	if err != nil {
		return nil, dnsmessage.RCodeServerFailure
	}
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: dnsTTL}
	var records []dnsmessage.Resource
	for _, body := range bodies {
		records = append(records, dnsmessage.Resource{Header: header, Body: body})
	}
	return records, dnsmessage.RCodeSuccess
}

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

const (
	maxDNSQuery = 4096
	// maxDNSPacket is the limit on UDP for a server that does not offer EDNS (RFC 1035, 4.2.1).
	maxDNSPacket = 512
	// These limit the UDP queries that need a look-up: how many run at once, and how many may wait. In a virtual machine, each
	// running one takes one of maxDNSStreams.
	maxActiveLookups, maxPendingLookups = maxDNSStreams / 2, 1024
)

// servePackets answers queries over UDP. One that needs a look-up holds up no query for an address.
func servePackets(conn net.PacketConn, respond func(query []byte) []byte) {
	reply := func(query []byte, to net.Addr) {
		if response := truncateForUDP(respond(query)); len(response) > 0 {
			_, _ = conn.WriteTo(response, to) // the client asks again
		}
	}
	active := make(chan struct{}, maxActiveLookups)
	var pending atomic.Int32
	buf := make([]byte, maxDNSQuery)
	for {
		n, from, err := conn.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if _, q := firstQuestion(buf[:n]); !needsLookup(q.Type) {
			reply(buf[:n], from)
			continue
		}
		if pending.Load() >= maxPendingLookups {
			continue // the client asks again
		}
		pending.Add(1)
		query := bytes.Clone(buf[:n])
		go func() {
			active <- struct{}{}
			reply(query, from)
			<-active
			pending.Add(-1)
		}()
	}
}

// firstQuestion returns zero values for what it cannot read.
func firstQuestion(message []byte) (dnsmessage.Header, dnsmessage.Question) {
	var p dnsmessage.Parser
	header, _ := p.Start(message)
	question, _ := p.Question()
	return header, question
}

// truncateForUDP replaces a response that is too long for UDP by one that tells the client to ask over TCP.
func truncateForUDP(response []byte) []byte {
	if len(response) <= maxDNSPacket {
		return response
	}
	header, question := firstQuestion(response)
	header.Truncated = true
	truncated, _ := (&dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}).Pack() // it was packed before
	return truncated
}

func (r *resolver) serveStream(conn net.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(10*time.Second)) == nil {
		query, err := readDNS(conn)
		if err != nil || writeDNS(conn, r.respond(query)) != nil {
			return
		}
	}
}

// readDNS and writeDNS frame a message as on TCP (RFC 1035, 4.2.2).
func readDNS(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeDNS(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}
