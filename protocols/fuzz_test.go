package protocols

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"
)

// FuzzJSON holds that a document which is taken has the members that encoding/json finds.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":null}], "\u0063" : "d\ud800"}`, `{"a":1,"\u0061":2}`, `[] []`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		doc, err := ParseJSON(text)
		if err != nil {
			return
		} else if !json.Valid(text) {
			t.Fatal("it is not JSON")
		}
		var members map[string]json.RawMessage
		_ = json.Unmarshal(text, &members) // only an object has any
		for name, value := range members {
			if got := doc.Get(name); string(got) != string(value) {
				t.Errorf("%q is %s, and not %s", name, got, value)
			}
		}
	})
}

// FuzzWeb holds that nothing in a request makes a DELETE look milder.
func FuzzWeb(f *testing.F) {
	f.Add("/a/../%2e;x/b", "_method=GET", "application/json", `{"_method":"GET"}`)
	f.Add("//a\\b", "a;b", "multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=_method\r\n\r\nGET\r\n--b--")
	f.Fuzz(func(t *testing.T, path, query, kind, body string) {
		for method, effect := range map[string]Effect{"DELETE": Destructive, "POST": Write} {
			actions := Web(&Request{
				Method: method, Path: "/" + path, Query: query, Header: http.Header{"Content-Type": {kind}}, Body: []byte(body),
			})
			if !slices.ContainsFunc(actions, func(a Action) bool { return a.Effect == effect || a.Effect == Unknown }) {
				t.Errorf("%s gives %v", method, actions)
			}
		}
	})
}
