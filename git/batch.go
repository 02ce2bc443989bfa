package git

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"verbot/protocols"
)

// transferMethods has, for each operation of a batch, the method of each action that the server may ask for.
var transferMethods = map[string]map[string]string{
	"download": {"download": http.MethodGet},
	"upload":   {"upload": http.MethodPut, "verify": http.MethodPost},
}

// Delegations returns a reader of the transfers in the response to a batch request of Git LFS.
func (Decoder) Delegations(r *protocols.Request) func(body []byte) []protocols.Request {
	t := locate(r)
	if t.service != lfs || r.Method != http.MethodPost || !slices.Equal(t.rest, []string{"objects", "batch"}) {
		return nil
	}
	request, err := protocols.ParseJSON(r.Body)
	if err != nil {
		return nil
	}
	methods := transferMethods[request.Get("operation").Text()]
	return func(body []byte) []protocols.Request { return transfers(body, methods) }
}

// A transfer is an action of a batch response.
type transfer struct {
	Href   string
	Header map[string]string
}

func transfers(body []byte, methods map[string]string) (requests []protocols.Request) {
	var batch struct {
		Objects []struct{ Actions map[string]transfer }
	}
	if json.Unmarshal(body, &batch) != nil {
		return nil // git-lfs cannot read it either
	}
	for _, object := range batch.Objects {
		for name, action := range object.Actions {
			if r, ok := action.request(methods[name]); ok {
				requests = append(requests, r)
			}
		}
	}
	return requests
}

func (t transfer) request(method string) (r protocols.Request, ok bool) {
	target, err := url.Parse(t.Href)
	if err != nil || method == "" {
		return r, false
	}
	to, err := protocols.ParseEndpoint(target.Host, map[string]uint16{"http": 80, "https": 443}[target.Scheme])
	if err != nil {
		return r, false
	}
	r = protocols.Request{To: to, Method: method, Path: target.EscapedPath(), Query: target.RawQuery, Header: http.Header{}}
	for name, value := range t.Header {
		r.Header.Set(name, value)
	}
	return r, true
}
