// Package testreq lets the tests of decoders write a request, and its actions, in one line each.
package testreq

import (
	"net/http"
	"strings"

	"verbot/protocols"
)

// Parse reads "METHOD [HOST]/TARGET", and then after each " | " a header, or "<" and the body.
func Parse(s string) *protocols.Request {
	head, body, _ := strings.Cut(s, " | <")
	parts := strings.Split(head, " | ")
	method, url, _ := strings.Cut(parts[0], " ")
	host, target, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	r := &protocols.Request{Method: method, Host: host, Header: http.Header{}, Body: []byte(body)}
	r.To, _ = protocols.ParseEndpoint(host, 443) // with no host, it is the zero one
	r.Path, r.Query, _ = strings.Cut("/"+target, "?")
	if host == "" {
		r.To = protocols.Endpoint{}
	}
	for _, part := range parts[1:] {
		name, value, _ := strings.Cut(part, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// Decoded returns a decoder's actions without their protocol, or "" if it does not claim the request.
func Decoded(d protocols.HTTPDecoder, r *protocols.Request) string {
	if !d.Recognise(r).Recognised {
		return ""
	}
	var texts []string
	for _, a := range d.Decode(r) {
		texts = append(texts, strings.TrimPrefix(a.String(), a.Protocol+" "))
	}
	return strings.Join(texts, ", ")
}
