package testreq

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	"verbot/protocols"
)

// Check compares what Decoded makes of each request with what is wanted.
func Check(t *testing.T, d protocols.HTTPDecoder, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := Decoded(d, Parse(text)); got != want {
			t.Errorf("%.300q:\n got %s\nwant %s", text, got, want)
		}
	}
}

// Fuzz starts from the requests of some cases. It holds what every decoder owes a request that it claims: at least one
// action, each with its protocol, and a refusal that has the message. check holds the rest.
func Fuzz(f *testing.F, d protocols.HTTPDecoder, cases map[string]string, check func(*testing.T, *protocols.Request, []protocols.Action)) {
	for text := range cases {
		f.Add(text[:min(len(text), 1000)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := Parse(text)
		if !d.Recognise(r).Recognised {
			return
		}
		actions := d.Decode(r)
		if len(actions) == 0 || slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Protocol == "" }) {
			t.Fatalf("got %v", actions)
		}
		why := protocols.Refusal{Status: http.StatusForbidden, Message: "not this", Actions: actions}
		if _, body := d.Refuse(r, why, http.Header{}); !bytes.Contains(body, []byte(why.Message)) {
			t.Errorf("the refusal is %q", body)
		}
		check(t, r, actions)
	})
}

// OnlyReads reports whether every action is a read.
func OnlyReads(actions []protocols.Action) bool {
	return !slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
}
