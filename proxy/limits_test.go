package proxy

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"verbot/internal/trace"
	"verbot/protocols"
)

func TestAHeaderTooLongToReadNamesTheLimit(t *testing.T) {
	l := newLab(t, "allow web api.example.test", nil)
	conn := l.connect("api.example.test:80")
	go fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.example.test\r\nX: %s\r\n\r\n", strings.Repeat("a", maxHeaderRead+8<<10))
	r := resultOf(http.ReadResponse(bufio.NewReader(conn), nil))
	if r.status != http.StatusRequestHeaderFieldsTooLarge || r.header.Get(ruleHeader) != byLimit ||
		!strings.Contains(r.body, "the limit is 256 KiB") {
		t.Errorf("got %+v", r)
	}
	l.wantSeen()
}

func TestAServersOwn431PassesThroughATunnel(t *testing.T) {
	l := newLab(t, "allow tcp api.example.test", nil)
	l.raw = func(conn net.Conn) {
		io.WriteString(conn, bare431)
		conn.Close()
	}
	if got, err := io.ReadAll(l.connect("api.example.test:8080")); string(got) != bare431 {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBodiesOnDiskHaveALimitInAll(t *testing.T) {
	l, keys := awsLab(t, "", nil)
	const left = 3 * maxHead
	l.proxy.spoolDisk.TryAcquire(maxSpooled - left)
	put := func(size int) result {
		return resultOf(l.client.Do(l.signed(keys, "s3", "PUT", s3URL+"/lab/k", make([]byte, size))))
	}
	l.wantRefused(put(left+1), byLimit, "the limit of 16 GiB in all")
	// Each request gives its room back, whether or not it is refused. That may come just after its answer.
	awaitRoom := func() {
		if err := l.proxy.spoolDisk.Acquire(t.Context(), left); err != nil {
			t.Fatal(err)
		}
		l.proxy.spoolDisk.Release(left)
	}
	awaitRoom()
	l.wantOK(put(left))
	awaitRoom()

	files := newLab(t, "allow web api.example.test"+withToken, echo)
	files.proxy.spoolDisk.TryAcquire(maxSpooled)
	files.wantFault(files.do("GET", fmt.Sprint(apiURL, "/?sized&coding=gzip&pad=", 3*maxHead), nil), "the limit of 16 GiB in all")
}

func TestTheRecordOfManyLongActionsCanBeReadBack(t *testing.T) {
	l := newLab(t, "default deny", nil)
	long := protocols.Action{Protocol: "git", Verb: "create", Resource: strings.Repeat("\x01", maxTraced), Effect: protocols.Write}
	record := &trace.Record{V: 1}
	l.proxy.current.Load().recordBatch(record, protocols.Batch{Actions: slices.Repeat([]protocols.Action{long}, maxTracedActions)})
	for got, err := range trace.ReadStream(bytes.NewReader(must(json.Marshal(record))), "trace") {
		if err != nil {
			t.Fatal(err)
		}
		record = got
	}
	if len(record.Actions) != maxTracedActions || !slices.Contains(record.Gaps, trace.InActions) {
		t.Errorf("%d actions, with the gaps %q", len(record.Actions), record.Gaps)
	}
}
