package policy

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/host/text"
)

// FuzzLoad holds that a problem has a place and cannot steer a terminal, and that a rule as it is printed means the same.
func FuzzLoad(f *testing.F) {
	sample, err := os.ReadFile(formats + "policy-v1.rules")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(sample)) {
		f.Add(line)
	}
	f.Add("ALLOW\u00a0web a.test GET , put on “/a b/**”\ndeny git a.test push on **:refs/heads/main\nask aws * s3:Put*")
	f.Add("deny k8s [::1]:6443 delete on prod/**\nallow mcp =a.test \"search\"\nallow web https://a.test/x")
	dirs, place := home.Dirs{Config: f.TempDir(), State: f.TempDir()}, regexp.MustCompile(`^policy:\d+:\d+: `)
	onHost := regexp.MustCompile(`^(include|use|credential|share|set)$`) // these read files or run tools
	f.Fuzz(func(t *testing.T, content string) {
		for line := range strings.Lines(content) {
			words, _ := splitWords(line, position{})
			if len(words) > 0 && onHost.MatchString(words[0].keyword()) {
				return
			}
		}
		p, err := Loader{Protocols: builtin.Protocols, Text: content + "\n", Dirs: dirs}.Load()
		if err != nil {
			for _, line := range strings.Split(err.Error(), "\n") {
				if !place.MatchString(line) || strings.ContainsAny(line, "\x1b\r\a") {
					t.Errorf("the problem is %q", line)
				}
			}
			return
		}
		var again strings.Builder
		for _, l := range p.lines {
			if text.Printable(l.text) != l.text {
				return // it is printed with escapes
			}
			again.WriteString(l.text + "\n")
		}
		if next, err := (Loader{Protocols: builtin.Protocols, Text: again.String(), Dirs: dirs}).Load(); err != nil || next.Hash != p.Hash {
			t.Errorf("it is printed as another policy (%v):\n%s", err, &again)
		}
	})
}
