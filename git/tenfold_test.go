package git

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"verbot/internal/testutil/testheap"
)

// BenchmarkTenfoldPack proves a push to be a fast-forward. Commits are kept in memory, and files are not.
func BenchmarkTenfoldPack(b *testing.B) {
	for _, size := range []struct{ commits, fileKiB int }{{1000, 1}, {10_000, 1}, {1000, 10}} {
		b.Run(fmt.Sprintf("%dcommits/%dKiB", size.commits, size.fileKiB), func(b *testing.B) {
			var stream strings.Builder
			random, file := rand.NewChaCha8([32]byte{}), make([]byte, size.fileKiB<<10)
			for i := range size.commits {
				random.Read(file)
				fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter t <t@example.test> %d +0000\ndata 1\nm\nM 644 inline file\n"+
					"data %d\n%s\n", 1e9+i, len(file), file)
			}
			repo := &repository{t: b, dir: b.TempDir()}
			repo.must("", "init", "--bare")
			repo.must(stream.String(), "fast-import")
			ids := strings.Fields(repo.must("", "rev-list", "main"))
			old, next := ids[len(ids)-1], ids[0]
			r := request(pushing(packet(old+" "+next+" refs/heads/main") + "0000" +
				repo.must(next+"\n^"+old+"\n", "pack-objects", "--revs", "--stdout", "--window=0")))
			repo.body, r.Body, r.Partial = r.Body, r.Body[:1024], true
			defer testheap.Watch(b)()
			for b.Loop() {
				actions, err := (Decoder{}).Inspect(b.Context(), r, repo)
				if err != nil || actions[0].Verb != "update" {
					b.Fatal(actions, err)
				}
			}
		})
	}
}
