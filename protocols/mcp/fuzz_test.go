package mcp

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// FuzzDecode holds that what another parser takes for the call of an unlisted tool is never a read.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		call("drop"), list, "[" + list + "," + call("a") + "]", `{"method":"ping","Method":"tools/call"}`, `{"id":1,"result":{}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r, d := testreq.Parse("POST h/mcp | <"+body), testDecoder()
		actions := d.Decode(r)
		var theirs []struct{ Method string }
		if json.Unmarshal([]byte(body), &theirs) != nil {
			_ = json.Unmarshal([]byte("["+body+"]"), &theirs) // if it is neither, it calls nothing
		}
		calls := slices.Contains(theirs, struct{ Method string }{"tools/call"})
		if len(actions) == 0 || calls && testreq.OnlyReads(actions) {
			t.Errorf("got %v", actions)
		}
		_, refusal := d.Refuse(r, protocols.Refusal{Status: 403, Message: "no"}, http.Header{})
		if !json.Valid(refusal) {
			t.Errorf("the refusal is %q", refusal)
		}
	})
}

// FuzzEvents holds that the split of a stream into reads changes nothing.
func FuzzEvents(f *testing.F) {
	f.Add("\ufeff: hello\r\nevent: message\rdata: a\ndata:b\r\n\r\nid: 1\ndata")
	f.Fuzz(func(t *testing.T, stream string) {
		shout := func(e event) []byte { return bytes.ToUpper(e.data) }
		whole, _ := io.ReadAll(newEventFilter(t.Context(), strings.NewReader(stream), shout))
		split, _ := io.ReadAll(newEventFilter(t.Context(), iotest.OneByteReader(strings.NewReader(stream)), shout))
		if !bytes.Equal(whole, split) {
			t.Errorf("whole, it is %q; split, %q", whole, split)
		}
	})
}
