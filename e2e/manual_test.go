//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testmanual"
)

func copyFile(to, from string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o644)
}

// manual rules PAGE FILE writes the page's first policy to a file.
// manual console PAGE types the page's console blocks into a shell, and compares what comes out.
func manual(ts *testscript.TestScript, _ bool, args []string) {
	page, err := testmanual.Read(os.Getenv(dirVariable), args[1])
	ts.Check(err)
	if args[0] == "rules" {
		ts.Check(os.WriteFile(ts.MkAbs(args[2]), []byte(page.Policies()[0].Text), 0o644))
		return
	}
	if page.Examples() == nil {
		ts.Fatalf("%s has no console block", page.Name)
	}
	for _, example := range page.Examples() {
		_ = ts.Exec("sh", "-c", "exec 2>&1; "+example.Command) // a block shows no exit status
		if got := strings.TrimSpace(ts.ReadFile("stdout")); got != example.Output {
			ts.Fatalf("%s: %s\nprints:\n%s\nand the page has:\n%s", example.At, example.Command, got, example.Output)
		}
	}
}

func TestManualExamplesAreAllRun(t *testing.T) {
	script, err := os.ReadFile("testdata/scripts/manual.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range testmanual.Pages(t, ".") {
		line := "manual console " + page.Name
		if page.Examples() != nil && !strings.Contains(string(script), "\n"+line+"\n") {
			t.Errorf("testdata/scripts/manual.txt lacks %q; a block that cannot run offline is marked as text", line)
		}
	}
}

// A usage is what a command's help says that it takes.
type usage struct {
	name  string
	flags []string
	below map[string]*usage
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	helpFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)`)

	quotation = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	operator  = regexp.MustCompile(`(?m) (\||\|\||&&?|#|--|\d?>+)( |$)|[;\n()]`)
	calling   = regexp.MustCompile(`^\s*(?:sudo |exec |[A-Z_]+=\S* |go run \./cmd/|bin/)*verbot (.*)`)
	lowerCase = regexp.MustCompile(`^[a-z][a-z|-]*$`)
)

func readHelp(t *testing.T, name string) *usage {
	out, err := exec.Command("verbot", append(strings.Fields(name)[1:], "--help")...).Output()
	if err != nil {
		t.Fatalf("%s --help: %v", name, err)
	}
	u := &usage{name: name, below: map[string]*usage{}}
	for _, match := range helpFlag.FindAllStringSubmatch(string(out), -1) {
		u.flags = append(u.flags, match[1:]...)
	}
	_, sections, _ := strings.Cut(string(out), "Usage:")
	for _, section := range strings.Split(sections, "\n\n")[1:] {
		if strings.HasPrefix(section, "Examples:") {
			continue
		}
		for _, match := range helpCommand.FindAllStringSubmatch(section, -1) {
			u.below[match[1]] = readHelp(t, name+" "+match[1])
		}
	}
	return u
}

// check follows a command line, in which a|b stands for either, and notes the commands that it names.
func (u *usage) check(t *testing.T, at string, words []string, named map[string]bool) {
	named[u.name] = true
	if len(u.below) > 0 && len(words) > 0 && lowerCase.MatchString(words[0]) {
		for word := range strings.SplitSeq(words[0], "|") {
			if next := u.below[word]; next != nil {
				next.check(t, at, words[1:], named)
			} else {
				t.Errorf("%s: there is no command %s %s", at, u.name, word)
			}
		}
		return
	}
	for word := range strings.FieldsFuncSeq(strings.Join(words, " "), func(r rune) bool { return strings.ContainsRune(" []|", r) }) {
		name, _, _ := strings.Cut(word, "=")
		if strings.HasPrefix(name, "-") && name != "-" && !slices.Contains(u.flags, name) {
			t.Errorf("%s: %s has no flag %s", at, u.name, name)
		}
	}
}

// missing returns the commands at or below u that have not been named.
func (u *usage) missing(named map[string]bool) (names []string) {
	if !named[u.name] {
		return []string{u.name}
	}
	for _, next := range u.below {
		names = append(names, next.missing(named)...)
	}
	return names
}

func TestManualCommands(t *testing.T) {
	root := readHelp(t, "verbot")
	for _, page := range testmanual.Pages(t, ".") {
		code := page.CodeSpans()
		for _, block := range page.Blocks {
			if block.Language != "console" && block.Language != "text" {
				code = append(code, block)
			}
		}
		for _, example := range page.Examples() {
			code = append(code, testmanual.Part{At: example.At, Text: example.Command})
		}
		named := map[string]bool{}
		for _, part := range code {
			text := quotation.ReplaceAllString(strings.ReplaceAll(part.Text, "\\\n", " "), "TEXT")
			for _, command := range operator.Split(text, -1) {
				if match := calling.FindStringSubmatch(command); match != nil {
					root.check(t, part.At, strings.Fields(match[1]), named)
				}
			}
		}
		if page.Name != "docs/commands.md" {
			continue
		}
		for _, name := range root.missing(named) {
			word := strings.Fields(name + " -")[1]
			if word != "help" && word != "completion" { // which are cobra's
				t.Errorf("%s lacks %s", page.Name, name)
			}
		}
	}
}
