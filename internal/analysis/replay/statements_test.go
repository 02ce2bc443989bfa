package replay_test

import (
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/internal/trace"
	"verbot/protocols"
)

// catalogAnswers has the answer to each of verbot's own queries, by a part of its text.
var catalogAnswers = map[string]string{
	"pg_backend_pid": "1", "current_setting": "", "current_schemas": "public", "pg_catalog.set_config": "", "string_agg": "",
	"SELECT EXISTS": "f",
}

// serveSQL stands for a PostgreSQL server at which every statement succeeds, and changes nothing.
func serveSQL(conn net.Conn) {
	defer conn.Close()
	server := pgproto3.NewBackend(conn, conn)
	hello, err := server.ReceiveStartupMessage()
	if _, asksForTLS := hello.(*pgproto3.SSLRequest); asksForTLS {
		must(conn.Write([]byte("N")))
		_, err = server.ReceiveStartupMessage()
	}
	answers := []pgproto3.BackendMessage{
		&pgproto3.AuthenticationOk{}, &pgproto3.BackendKeyData{ProcessID: 1, SecretKey: []byte("key!")},
		&pgproto3.ReadyForQuery{TxStatus: 'I'},
	}
	for parsed := ""; err == nil; {
		for _, answer := range answers {
			server.Send(answer)
		}
		var m pgproto3.FrontendMessage
		answers, err = nil, server.Flush()
		if err == nil {
			m, err = server.Receive()
		}
		done := &pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")}
		switch m := m.(type) {
		case *pgproto3.Parse:
			parsed, answers = m.Query, append(answers, &pgproto3.ParseComplete{})
		case *pgproto3.Bind:
			answers = append(answers, &pgproto3.BindComplete{})
		case *pgproto3.Close:
			answers = append(answers, &pgproto3.CloseComplete{})
		case *pgproto3.Execute:
			for part, value := range catalogAnswers {
				if strings.Contains(parsed, part) {
					answers = append(answers, &pgproto3.DataRow{Values: [][]byte{[]byte(value)}})
				}
			}
			answers = append(answers, done)
		case *pgproto3.Query:
			for range strings.SplitSeq(m.String, ";") {
				answers = append(answers, done)
			}
			answers = append(answers, &pgproto3.ReadyForQuery{TxStatus: 'I'})
		case *pgproto3.Sync:
			answers = append(answers, &pgproto3.ReadyForQuery{TxStatus: 'I'})
		}
	}
}

// recordSQL runs each text on a connection of its own. Its record is nil if the login is refused.
func (g *rig) recordSQL(rules string, texts ...string) (records []*trace.Record) {
	p := g.start(rules)
	defer p.Close()
	for _, text := range texts {
		guest, ours := net.Pipe()
		go p.ServeFlow(ours, protocols.Endpoint{Host: host, Port: 5432})
		client := pgproto3.NewFrontend(guest, guest)
		exchange := func(m pgproto3.FrontendMessage) bool {
			client.Send(m)
			for err := client.Flush(); err == nil; {
				var answer pgproto3.BackendMessage
				answer, err = client.Receive()
				if _, ready := answer.(*pgproto3.ReadyForQuery); ready {
					return true
				}
			}
			return false
		}
		var r *trace.Record
		if exchange(&pgproto3.StartupMessage{
			ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "app", "database": "shop"},
		}) {
			exchange(&pgproto3.Query{String: text})
			r = <-g.records
		}
		records = append(records, r)
		guest.Close()
	}
	return records
}

func TestLiveAndReplayAgreeOnSQL(t *testing.T) {
	g, listener := newRig(t, nil), must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serveSQL(conn)
		}
	}()
	g.server = listener.Addr().String()
	texts := []string{
		"SELECT * FROM orders WHERE note = 'DROP TABLE x'", "SELECT * FROM app.keys", "SELECT 1", "INSERT INTO notes VALUES ('a')",
		"UPDATE orders SET ms = 1 WHERE id = 2", "DELETE FROM orders", "DROP TABLE app.keys", "SELECT wipe()",
		"SELECT total(id) FROM orders",
		"SELECT o.total FROM orders o", "SET default_transaction_read_only = 'off'", "SET default_transaction_read_only = 'on'",
		"SELECT set_config('application_name', 'x', false)", "SELECT set_config('transaction_read_only', 'off', false)", "DO 'BEGIN END'",
	}
	of, d := dialect{
		protocol: "postgres", verbs: "select insert update delete drop call", patterns: "shop shop/public.* shop/public.orders shop/app.*",
	}, dice{rand.New(rand.NewPCG(9, 9))}
	var same, other score
	open := g.recordSQL("allow postgres "+host, texts...)
	before := open
	for range 40 {
		rules := d.rules(t, of)
		live, p := g.recordSQL(rules, texts...), must(load(t, rules, false))
		if live[0] == nil {
			continue
		}
		for i := range texts {
			same.check(t, rules, live[i], live[i], p)
			other.check(t, rules, open[i], live[i], p)
			other.check(t, rules, before[i], live[i], p)
		}
		before = live
	}
	if same.all < 200 {
		t.Errorf("only %d statements were run", same.all)
	}
	same.want(t, "under the same rules", 90)
	other.want(t, "under other rules", 85)
}
