package hostpath

import (
	"os"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testtree"
)

// linkTree makes a guest-writable folder and a private one, with links between them, and returns their parent.
func linkTree(t *testing.T) string {
	t.Helper()
	return testtree.New(t, testtree.Files{
		"project/src/":     "",
		"private/keys/":    "",
		"project/inside":   "-> src",
		"project/out":      "-> ../private/keys",
		"private/back":     "-> $ROOT/project/out",
		"alias":            "-> $ROOT/project",
		"project/dangling": "-> missing",
		"project/loop":     "-> loop",
	})
}

func TestFollow(t *testing.T) {
	root := linkTree(t)
	for _, c := range []struct {
		path, want string
		links      []string
	}{
		{"/project//src/./", "/project/src", nil},
		{"/project/new/file", "/project/new/file", nil},
		{"/project/inside/new", "/project/src/new", []string{"/project/inside"}},
		{"/project/dangling", "/project/missing", []string{"/project/dangling"}},
		{"/project/out/..", "/private", []string{"/project/out"}}, // as the kernel has it, and unlike filepath.Clean
		{"/private/back", "/private/keys", []string{"/private/back", "/project/out"}},
		{"/alias/inside", "/project/src", []string{"/alias", "/project/inside"}},
		{"/project/loop", "/project/loop", slices.Repeat([]string{"/project/loop"}, 40)},
	} {
		resolved, links := Follow(root + c.path)
		var passed []string
		for _, link := range links {
			passed = append(passed, strings.TrimPrefix(link.Path, root))
		}
		if resolved != root+c.want || !slices.Equal(passed, c.links) {
			t.Errorf("%s: got %s by way of %q, want %s by way of %q", c.path, resolved, passed, c.want, c.links)
		}
	}
}

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		path string
		dirs []string
		want bool
	}{
		{"/a/b", []string{"/a/b"}, true},
		{"/a/b/c", []string{"/x", "/a"}, true},
		{"/a", []string{"/"}, true},
		{"/a/bc", []string{"/a/b"}, false},
		{"/a", []string{"/a/b"}, false},
		{"/a", []string{""}, false},
		{"/a", nil, false},
	} {
		if got := Within(c.path, c.dirs...); got != c.want {
			t.Errorf("%s within %q: got %t", c.path, c.dirs, got)
		}
	}
}

func TestWhichPathsAGuestControls(t *testing.T) {
	root := linkTree(t)
	for _, c := range []struct {
		path             string
		through, escapes bool
	}{
		{"/private/keys", false, false},
		{"/project/src", true, false},
		{"/project/inside", true, false},
		{"/alias/src", true, false},
		{"/project/out/id", true, true},
		{"/private/back", true, true}, // it starts and ends outside
	} {
		through, escapes := Through(root+c.path, root+"/project"), Escapes(root+c.path, root+"/project")
		if through != c.through || escapes != c.escapes {
			t.Errorf("%s: Through is %t and Escapes is %t", c.path, through, escapes)
		}
	}
}

func TestADanglingLinkExists(t *testing.T) {
	root := linkTree(t)
	for path, want := range map[string]bool{"/project/src": true, "/project/dangling": true, "/project/missing": false} {
		if got := Exists(root + path); got != want {
			t.Errorf("%s: got %t", path, got)
		}
	}
}

func TestOnlyACacheRemembersALink(t *testing.T) {
	root := linkTree(t)
	link := root + "/project/inside"
	cache := LinkCache{}
	cache.Follow(link)
	if err := os.Remove(link); err != nil {
		t.Fatal(err)
	}
	if got, _ := cache.Follow(link); got != root+"/project/src" {
		t.Errorf("with the cache, got %s", got)
	}
	if got := Real(link); got != link {
		t.Errorf("without it, got %s", got)
	}
}
