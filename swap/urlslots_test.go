package swap

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestSlotsInTheURL(t *testing.T) {
	const (
		token   = "123:a/b+c&d=e f%?#;0123456789"
		inPath  = "123:a%2Fb+c&d=e%20f%25%3F%23%3B0123456789"
		inQuery = "123%3Aa%2Fb%2Bc%26d%3De+f%25%3F%23%3B0123456789"
		refused = "refused"
	)
	for _, c := range []struct{ slots, target, want string }{
		{"appid", "/w?q=a%20b;c&appid=PH&z", "/w?q=a%20b;c&appid=" + inQuery + "&z"},
		{"appid", "/w?app%69d=PH&appid=PH", "/w?app%69d=" + inQuery + "&appid=" + inQuery},
		{"appid", "/PH?q=PH&APPID=PH&a=1;appid=PH", "/PH?q=PH&APPID=PH&a=1;appid=PH"},
		{"appid", "/w?appid=theirs", refused},
		{"appid", "/w?appid=PH&AppID=theirs", refused},
		{"appid", "/w?appid=PHx", refused},
		{"key", "/w?key=theirs", refused},
		{"appid attach", "/w", "/w?appid=" + inQuery},
		{"appid attach", "/w?appid=dummy&q=1", "/w?q=1&appid=" + inQuery},
		{"appid attach", "/w?q=1;appid=theirs", refused},
		{"/bot{}/", "/botPH/getMe?a=PH", "/bot" + inPath + "/getMe?a=PH"},
		{"/bot{}/", "/botPH/botPH/{}", "/bot" + inPath + "/botPH/{}"},
		{"/bot{}/", "/botPH", "/bot" + inPath},
		{"/bot{}/", "/file/botPH/a", "/file/botPH/a"},
		{"/bot{}/ /file/bot{}/", "/file/botPH/a", "/file/bot" + inPath + "/a"},
		{"/v1/{}.json", "/v1/PH.json", "/v1/" + inPath + ".json"},
		{"/k/{}/data/", "/k/PH/database", "/k/PH/database"},
		{"/bot{}/", "/bottheirs/getMe", refused},
		{"/bot{}/", "/bot{}/getMe", refused},
		{"/bot{}/", "//BOTtheirs/getMe", refused},
		{"/bot{}/", "/%62ottheirs/getMe", refused},
		{"/bot{}/", "/botPH/../bottheirs/getMe", refused},
		{"/bot{}/", "/botPH/%2e%2e/bottheirs/getMe", refused},
		{"/bot{}/ attach", "/botdummy/getMe", "/bot" + inPath + "/getMe"},
		{"/bot{}/ attach", "/bot{}/getMe", "/bot" + inPath + "/getMe"},
		{"/bot{}/ attach", "/status", "/status"},
	} {
		cred := credential(token)
		for _, word := range strings.Fields(c.slots) {
			if slot, err := ParsePathSlot(word); err == nil {
				cred.Paths = append(cred.Paths, slot)
			} else if word == "attach" {
				cred.Attach = true
			} else {
				cred.Query = word
			}
		}
		set, placeholder := load(cred)
		r := requestTo(own, strings.ReplaceAll("GET "+c.target+" | Authorization: Bearer PH", "PH", placeholder))
		in := RequestInfo{Encrypted: true}
		r.Path, in.PathKey = set.StablePath(own, r.Path)
		if cred.Attach {
			delete(r.Header, "Authorization")
		}
		got := refused
		if plan, err := set.Plan(r, in); err == nil {
			out := &http.Request{URL: &url.URL{Opaque: r.Path, RawQuery: r.Query}, Header: r.Header}
			if err := plan.Apply(t.Context(), out); err != nil || strings.Contains(out.Header.Get("Authorization"), token) {
				t.Errorf("%+v: got the header %v, and %v", c, out.Header, err)
			}
			got = strings.ReplaceAll(out.URL.RequestURI(), placeholder, "PH")
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestPathSlotsThatCannotWork(t *testing.T) {
	for _, text := range []string{
		"bot{}/", "/bot/", "/{}/{}/", "/a?k={}", "/*/{}/", "//{}/", "/../{}/", "/a%20{}/", "/{token}/", "/a b/{}",
	} {
		if _, err := ParsePathSlot(text); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}

func TestATokenInAURLWithinAURLIsScrubbed(t *testing.T) {
	const token = "a/b+c=d/e+f=g/h"
	set, placeholder := load(credential(token))
	for _, escape := range []func(string) string{url.QueryEscape, url.PathEscape} {
		h := http.Header{"Location": {"/login?next=" + url.QueryEscape("/a/"+escape(token))}}
		set.Scrubber(own).Header(h)
		if got := h.Get("Location"); got != "/login?next=%2Fa%2F"+placeholder {
			t.Errorf("got %s", got)
		}
	}
}
