package trace

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// FuzzRead holds that no damage costs the record on the next line.
func FuzzRead(f *testing.F) {
	sample, err := os.ReadFile("../../testdata/formats/trace-v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(sample))
	f.Add("\ufeff{\"v\":1,\"kind\":\"intent\",\"id\":\"a\"}\r\n{\"v\":2}\nnull\n{\"v\":1,\"ti")
	f.Fuzz(func(t *testing.T, damage string) {
		found := false
		for r, err := range ReadStream(strings.NewReader(damage+"\n"+`{"v":1,"kind":"request","host":"last.test"}`), "t") {
			_, ofLine := errors.AsType[*LineError](err)
			if !ofLine && (err != nil || r.V != version) {
				t.Fatalf("got %+v, %v", r, err)
			}
			found = found || err == nil && r.Host == "last.test"
		}
		if !found {
			t.Error("the last record is lost")
		}
	})
}

func TestALineThatCannotBeReadNamesTheCause(t *testing.T) {
	for says, content := range map[string]string{
		"UTF-16": "\xff\xfe{\x00\"\x00v\x00\"\x00:\x001\x00}\x00", "carriage return": "{\"v\":1}\r{\"v\":1}\r", "no array": `[{"v":1}]`,
		"indentation": "{\n", "limit of 16 MiB": `{"v":1,"path":"` + strings.Repeat("a", maxLine+128<<10) + `"}`,
	} {
		var got error
		for _, err := range ReadStream(strings.NewReader(content), "t") {
			got = err
		}
		if got == nil || !strings.Contains(got.Error(), says) {
			t.Errorf("want an error that says %q, got %v", says, got)
		}
	}
}
