package git

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testdeps"
	"verbot/protocols"
)

// A repository is a real one. As Means, it is a server under block-destructive, and body is what is pushed to it.
type repository struct {
	t       testing.TB
	dir     string
	speaks2 bool
	body    []byte
	asked   int
}

func (r *repository) git(stdin, env string, args ...string) (string, error) {
	cmd := exec.Command(testdeps.Program(r.t, "git"), append([]string{"-C", r.dir}, args...)...)
	cmd.Env, cmd.Stdin = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_PROTOCOL=" + env}, strings.NewReader(stdin)
	out, err := cmd.Output()
	return string(out), err
}

func (r *repository) must(stdin string, args ...string) string {
	out, err := r.git(stdin, "", args...)
	if err != nil {
		r.t.Fatalf("git %s: %v", args, err)
	}
	return out
}

func (r *repository) Denies(actions []protocols.Action) bool { return !r.Allows(actions) }

func (r *repository) Allows(actions []protocols.Action) bool {
	return !slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect != protocols.Write })
}

func (r *repository) Body() (*io.SectionReader, error) {
	return io.NewSectionReader(bytes.NewReader(r.body), 0, int64(len(r.body))), nil
}

func (r *repository) Query(_ context.Context, q *protocols.Request) (*http.Response, error) {
	args, version := []string{"upload-pack", "--stateless-rpc", "."}, ""
	r.asked++
	if q.Method == http.MethodGet {
		args = append(args, "--advertise-refs")
	}
	if r.speaks2 {
		version = q.Header.Get("Git-Protocol")
	}
	out, _ := r.git(string(q.Body), version, args...) // an error is in its answer
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(out))}, nil
}

// randomHistory makes commits c0, c1 and so on, with merges, several roots, and messages that are worth a delta.
func randomHistory(random *rand.Rand, n int) string {
	var stream strings.Builder
	for i := range n {
		message := strings.Repeat("the same long line in every message\n", 20) + fmt.Sprintln(i)
		fmt.Fprintf(&stream, "commit refs/heads/c%d\nmark :%d\ncommitter t <t@example.test> %d +0000\ndata %d\n%s",
			i, i+1, 1e9+random.IntN(1000), len(message), message)
		for k := 0; i > 0 && k < []int{0, 1, 1, 1, 1, 1, 2, 2, 3}[random.IntN(9)]; k++ {
			fmt.Fprintf(&stream, "%s :%d\n", []string{"from", "merge"}[min(k, 1)], i-random.IntN(min(i, 5)))
		}
		fmt.Fprintf(&stream, "M 644 inline file\ndata %d\n%s\n", len(message), message)
	}
	return stream.String()
}

func TestAgreesWithGitOnAncestry(t *testing.T) {
	const commits = 24
	var forwards, forced, asked int
	for seed := range 8 {
		random, format := rand.New(rand.NewPCG(7, uint64(seed))), []string{"sha1", "sha256"}[seed%2]
		client, server := &repository{t: t, dir: t.TempDir()}, &repository{t: t, dir: t.TempDir(), speaks2: seed%4 < 2}
		for _, r := range []*repository{client, server} {
			r.must("", "init", "--bare", "--object-format="+format)
		}
		client.must(randomHistory(random, commits), "fast-import")
		client.must("", "repack", "-adfq")
		server.must("", "config", "uploadpack.allowFilter", fmt.Sprint(seed < 4))
		for range 4 {
			server.must("", "fetch", client.dir, fmt.Sprintf("c%d:c%[1]d", random.IntN(commits*2/3)))
		}
		has, all := strings.Fields(server.must("", "rev-list", "--all")), strings.Fields(client.must("", "rev-list", "--all"))
		tips := strings.Fields(server.must("", "rev-parse", "--branches"))
		for range 25 {
			old, next := has[random.IntN(len(has))], all[random.IntN(len(all))]
			flags := []string{"pack-objects", "--revs", "--stdout", "--thin", "--delta-base-offset"}[:4+random.IntN(2)]
			pack := client.must(next+"\n^"+strings.Join(tips, "\n^")+"\n", flags...)
			r := request(pushing(packet(old+" "+next+" refs/heads/main") + "0000" + pack))
			server.body, server.asked = r.Body, 0
			if random.IntN(2) == 0 {
				r.Body, r.Partial = r.Body[:random.IntN(len(r.Body))], true
			}
			actions := Decoder{}.Decode(r)
			if actions[0].Assumed {
				actions, _ = Decoder{}.Inspect(t.Context(), r, server)
			}
			_, notAncestor := client.git("", "", "merge-base", "--is-ancestor", old, next)
			if (actions[0].Verb == "update") != (notAncestor == nil) || actions[0].Assumed {
				t.Errorf("seed %d, %s to %s: got %v (%s), and git says %v", seed, old, next, actions, actions[0].Note, notAncestor)
			}
			switch {
			case notAncestor != nil:
				forced++
			case server.asked > 0:
				asked++
			default:
				forwards++
			}
		}
	}
	if min(forwards, forced, asked) < 10 {
		t.Errorf("too few of a kind: %d proven by the pack, %d with the server, %d forced", forwards, asked, forced)
	}
}

func TestManyRefsShareOneFetch(t *testing.T) {
	const refs = 50
	server := &repository{t: t, dir: t.TempDir(), speaks2: true}
	server.must("", "init", "--bare")
	var stream, commands string
	for i := range 2 * refs {
		stream += fmt.Sprintf("commit refs/heads/b%d\ncommitter t <t@example.test> %d +0000\ndata 0\n", i/2, i)
	}
	server.must(stream, "fast-import")
	for line := range strings.Lines(server.must("", "for-each-ref", "--format=%(parent) %(objectname) %(refname)")) {
		commands += packet(line)
	}
	r := request(pushing(commands + "0000"))
	server.body = r.Body
	actions, err := Decoder{}.Inspect(t.Context(), r, server)
	if err != nil || len(actions) != refs || !server.Allows(actions) || server.asked != 2 {
		t.Errorf("after %d requests: %v, %v", server.asked, actions, err)
	}
}
