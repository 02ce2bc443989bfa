package protocols

import (
	"fmt"
	"net/http"
	"testing"
)

func TestWeb(t *testing.T) {
	form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	for _, c := range []struct {
		r    Request
		want string
	}{
		{Request{Method: "GET", Path: "/@acme%2fwidget"}, "[web GET /@acme/widget (read)]"},
		{Request{Method: "delete", Path: "/a"}, "[web DELETE /a (destructive)]"},
		{Request{Method: "MOVE", Path: "/a"}, "[web MOVE /a (unknown)]"},
		{Request{Method: "GET", Path: "/100%"}, "[web GET /100% (read)]"},
		{Request{Method: "GET", Path: "/a;k=v//b"}, "[web GET /a;k=v//b (read) web GET /a/b (read)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"Connection": {"keep-alive, Upgrade"}, "Upgrade": {"WebSocket"}}},
			"[web GET / (write)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}},
			"[web GET / (unknown)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"h2c"}}}, "[web GET / (read)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"TLS/1.2, HTTP/1.1", "h2"}}},
			"[web GET / (read)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"h2c, websocket"}}},
			"[web GET / (write)]"},
		{Request{Method: "GET", Path: "/", Header: http.Header{"X_http_method_override": {"put"}}}, "[web GET / (read) web PUT / (write)]"},
		{Request{Method: "GET", Path: "/", Query: "a=1;%5Fmethod=%44ELETE"}, "[web GET / (read) web DELETE / (destructive)]"},
		{Request{Method: "GET", Path: "/", Query: "_method=zap"}, "[web GET / (read) web ? / (unknown)]"},
		{Request{Method: "GET", Path: "/", Query: "payment_method=DELETE"}, "[web GET / (read)]"},
		{Request{Method: "POST", Path: "/", Header: form, Body: []byte("x=1&_method=delete")},
			"[web POST / (write) web DELETE / (destructive)]"},
		{
			Request{
				Method: "POST", Path: "/", Header: http.Header{"Content-Type": {"application/json"}},
				Body: []byte(`{"a":{"_method":"PUT"},"\u005fmethod":"DELETE"}`),
			},
			"[web POST / (write) web DELETE / (destructive)]",
		},
		{
			Request{
				Method: "POST", Path: "/", Header: http.Header{"Content-Type": {"multipart/form-data; boundary=b"}},
				Body: []byte("--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--\r\n"),
			},
			"[web POST / (write) web DELETE / (destructive)]",
		},
	} {
		if got := fmt.Sprint(Web(&c.r)); got != c.want {
			t.Errorf("%+v\n got %s\nwant %s", c.r, got, c.want)
		}
	}
}

func TestPathsThatMayLeadAnywhere(t *testing.T) {
	for path, want := range map[string]bool{
		"/a/../b": true, "/a/%2e%2E/b": true, "/a/..%2fb": true, "/a/%252e%252e/b": true, "/a/..;/b": true, `/a\..\b`: true,
		"/a/..%5cb": true, "/a/./b": true, "/a/..": true, "/a%00.txt": true, "/a#b": true, "/a/%c0%ae%c0%ae/b": true,
		"/a/..b": false, "/v1...v2": false, "/.well-known/x": false, "/caf%C3%A9": false, "/a%20b": false,
	} {
		if got := Web(&Request{Method: "GET", Path: path})[0].MayTouchAny; got != want {
			t.Errorf("%s: Anywhere = %v, want %v", path, got, want)
		}
	}
}

func TestParseEndpoint(t *testing.T) {
	for in, want := range map[string]string{
		"Example.COM.": "example.com:443", "example.com:8443": "example.com:8443", "[2001:DB8::1]:80": "[2001:db8::1]:80",
		"[::ffff:192.0.2.1]": "192.0.2.1:443", "bücher.example": "xn--bcher-kva.example:443",
		"": "", "a..b": "", "a b": "", "a:0": "", "a:99999": "", "2130706433": "", "0x7f.1": "", "127.1": "", "a@b": "",
		"[fe80::1%eth0]": "", "[a]": "",
	} {
		got, err := ParseEndpoint(in, 443)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v; want %q", in, got, err, want)
		}
	}
}
