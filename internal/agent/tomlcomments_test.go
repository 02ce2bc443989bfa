package agent

import "testing"

func TestAMergeKeepsTheWorkspacesComments(t *testing.T) {
	old := "# why this model\r\nmodel = 'a' # for now\r\n# gone soon\nold = '# no comment'\n" +
		"tools.list = [\n  'x', # the first\n]\n[\"b.c\"] # a table\nmodel = 1\n# the end"
	next := "model = 'b'\n\n['b.c']\nmodel = 1\n\n[tools]\nlist = ['x']\n"
	want := "# why this model\n# for now\nmodel = 'b'\n\n# a table\n['b.c']\nmodel = 1\n\n" +
		"[tools]\n# the first\nlist = ['x']\n# gone soon\n# the end\n"
	if got := string(keepComments([]byte(old), []byte(next))); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
