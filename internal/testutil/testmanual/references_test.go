package testmanual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

var (
	link        = regexp.MustCompile(`\]\(([^)]+)\)`)
	heading     = regexp.MustCompile(`^#+ (.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	goFile      = regexp.MustCompile(`^[\w/-]+/\w+\.go$`)
	testName    = regexp.MustCompile(`^(Test|Fuzz)[A-Z]\w*$`)
	declaration = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
)

func exists(name string) bool {
	_, err := fs.Stat(os.DirFS(root), name)
	return err == nil
}

func TestManualLinks(t *testing.T) {
	pages, anchors := Pages(t, root), map[string]bool{}
	for _, page := range pages {
		for _, line := range page.Prose {
			if title := heading.FindStringSubmatch(line.Text); title != nil { // as GitHub makes them
				anchors[page.Name+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
			}
		}
	}
	inReadme := map[string]bool{"README.md": true}
	for _, page := range pages {
		for _, line := range page.Prose {
			for _, match := range link.FindAllStringSubmatch(span.ReplaceAllString(line.Text, ""), -1) {
				if strings.Contains(match[1], "://") {
					continue
				}
				file, anchor, _ := strings.Cut(match[1], "#")
				target := page.Name
				if file != "" {
					target = path.Join(path.Dir(page.Name), file)
				}
				if !exists(target) || anchor != "" && !anchors[target+"#"+anchor] {
					t.Errorf("%s: %s leads nowhere", line.At, match[1])
				}
				inReadme[target] = inReadme[target] || page.Name == "README.md"
			}
		}
	}
	for _, page := range pages {
		if !inReadme[page.Name] {
			t.Errorf("the README does not link to %s", page.Name)
		}
	}
}

func TestManualNamesRealFilesAndTests(t *testing.T) {
	repository, tests := os.DirFS(root), map[string]bool{}
	err := fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" && exists(".git/HEAD") {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repository, name)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			tests[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range Pages(t, root) {
		for _, code := range page.CodeSpans() {
			isScript := page.Name == "docs/security.md" && path.Ext(code.Text) == ".txt" && code.Text != ".txt"
			if goFile.MatchString(code.Text) && !exists(code.Text) && !exists("internal/"+code.Text) ||
				testName.MatchString(code.Text) && !tests[code.Text] ||
				isScript && !exists("testdata/scripts/"+code.Text) {
				t.Errorf("%s: there is no %s", code.At, code.Text)
			}
		}
	}
}

func TestManualListsEveryFormat(t *testing.T) {
	page, err := Read(root, "docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	samples, err := os.ReadDir(root + "/testdata/formats")
	if err != nil {
		t.Fatal(err)
	}
	for _, sample := range samples {
		listed := slices.ContainsFunc(page.CodeSpans(), func(code Part) bool { return code.Text == sample.Name() })
		if !listed && path.Ext(sample.Name()) != ".golden" {
			t.Errorf("the table of files in %s lacks the sample %s", page.Name, sample.Name())
		}
	}
}
