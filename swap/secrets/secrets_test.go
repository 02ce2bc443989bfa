package secrets

import (
	"os"
	"path/filepath"
	"testing"
)

func TestInNamesTheLine(t *testing.T) {
	for content, want := range map[string]string{
		"A=1\nAPI_KEY=0123456789\n": "API_KEY, line 2",
		"API_KEY=$FROM_ELSEWHERE\n": "",
		"<!--\n<password>example</password>\n-->\n<password>s3cr3t</password>": "password, line 4",
	} {
		path := filepath.Join(t.TempDir(), "settings")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := In(path); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
