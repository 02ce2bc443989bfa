package protocols

import (
	"net/http"
	"testing"
)

func TestOnlyUTF8IsText(t *testing.T) {
	for value, want := range map[string]bool{
		"application/json": true, `application/json; Charset="UTF-8"`: true, "text/plain;charset=utf8": true, "": true,
		"text/plain; charset=utf-7": false, "text/plain; charset=utf-7; charset=utf-8": false, "text/plain; charset=utf-7; x": false,
		`text/plain; x="; charset=utf-7"`: false, `text/plain; x="; charset=utf-7"; charset=utf-8`: false, "a b": false,
	} {
		r := Request{Header: http.Header{"Content-Type": {"application/json", value}}}
		if _, err := r.TextTypes(); (err == nil) != want {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestHasDotSegment(t *testing.T) {
	for path, want := range map[string]bool{
		"..": true, "/a/./b": true, "a/..;x/b": true, `a\..\b`: true, "a/.. /b": true,
		"": false, "/a/..b": false, "...": false, "a;..": false,
	} {
		if HasDotSegment(path) != want {
			t.Errorf("%q: want %v", path, want)
		}
	}
}

func TestMatchSegment(t *testing.T) {
	for _, c := range []struct {
		glob, segment string
		want          bool
	}{
		{"repos", "REPOS", true}, {"repos", "repo", false}, {"*", "a/b", true}, {"v1*", "V1beta", true}, {"v1*", "av1", false},
		{"*Bidi*", "a.bidi.b", true}, {"*Bidi*", "bid", false}, {"a*a", "a", false}, {"a*a", "aa", true},
	} {
		if MatchSegment(c.glob, c.segment) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
