//go:build linux

package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"verbot/internal/host/wire"
)

// lookupLog has each name that the host's resolver has been asked for, by any script, and the type of the query.
var lookupLog string

// startResolver answers names under corp.example.test, over UDP and TCP, and knows no other.
func startResolver() error {
	log, err := os.CreateTemp("", "verbot-lookups-")
	if err != nil {
		return err
	}
	lookupLog = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), log.Fd())
	packets, udpErr := net.ListenPacket("udp", "127.0.0.1:53")
	listener, tcpErr := net.Listen("tcp", "127.0.0.1:53")
	if err := errors.Join(udpErr, tcpErr, os.Remove(log.Name())); err != nil {
		return err
	}
	go func() {
		for buf := make([]byte, 1500); ; {
			if n, from, err := packets.ReadFrom(buf); err == nil {
				packets.WriteTo(respondToQuery(log, buf[:n], 512), from)
			}
		}
	}()
	go wire.Accept(listener, func(conn net.Conn) {
		defer conn.Close()
		var size uint16
		binary.Read(conn, binary.BigEndian, &size)
		query, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
		response := respondToQuery(log, query, 65535)
		conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(response))), response...))
	})
	return nil
}

func respondToQuery(log io.Writer, query []byte, limit int) []byte {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 {
		return nil
	}
	q := m.Questions[0]
	fmt.Fprintln(log, q.Name, strings.TrimPrefix(q.Type.String(), "Type"))
	m.Response, m.RecursionAvailable = true, true
	switch name := q.Name.String(); {
	case !strings.HasSuffix(name, ".corp.example.test."):
		m.RCode = dnsmessage.RCodeNameError
	case strings.HasPrefix(name, "broken."):
		m.RCode = dnsmessage.RCodeServerFailure
	default:
		for _, body := range corpRecords(q) {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body})
		}
	}
	response, _ := m.Pack()
	if len(response) > limit {
		m.Truncated, m.Answers = true, nil
		response, _ = m.Pack()
	}
	return response
}

// corpRecords gives a name that starts with "long." 6,000 bytes of text.
func corpRecords(q dnsmessage.Question) (records []dnsmessage.ResourceBody) {
	name := q.Name.String()
	switch {
	case q.Type == dnsmessage.TypeA:
		records = append(records, &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}})
	case q.Type == dnsmessage.TypeSRV:
		for i, target := range []string{"api.example.test.", "paste.example.test."} {
			records = append(records, &dnsmessage.SRVResource{
				Priority: uint16(i), Weight: 5, Port: 443, Target: dnsmessage.MustNewName(target),
			})
		}
	case q.Type == dnsmessage.TypeMX:
		records = append(records, &dnsmessage.MXResource{Pref: 10, MX: dnsmessage.MustNewName("mail.example.test.")})
	case q.Type == dnsmessage.TypeTXT && strings.HasPrefix(name, "long."):
		for letter := range strings.SplitSeq("abcdefghijklmno", "") {
			records = append(records, &dnsmessage.TXTResource{TXT: []string{strings.Repeat(letter, 200), strings.Repeat(letter, 200)}})
		}
	case q.Type == dnsmessage.TypeTXT:
		records = append(records, &dnsmessage.TXTResource{TXT: []string{"authSource=admin&replicaSet=rs0"}})
	}
	return records
}
