package policy

import (
	"context"
	"maps"
	"time"

	"verbot/swap"
	"verbot/swap/source"
)

const rotationPeriod = 500 * time.Millisecond

// WatchSecrets names each credential of the current policy whose files have changed and come to rest, until the context ends.
func WatchSecrets(ctx context.Context, current func() *Policy, changed func(credential string)) {
	read := stampSecrets(current())
	ticker := time.NewTicker(rotationPeriod)
	defer ticker.Stop()
	for previous := maps.Clone(read); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := stampSecrets(current())
		for file, s := range now {
			if was, known := read[file]; !known {
				read[file] = s
			} else if s != was && s == previous[file] {
				read[file] = s
				changed(file.credential)
			}
		}
		previous = now
	}
}

type secretFile struct{ credential, path string }

func stampSecrets(p *Policy) map[secretFile]stamp {
	stamps := map[secretFile]stamp{}
	for _, c := range p.Credentials {
		for _, path := range filesOf(c.Source) {
			if s := stampOf(path); s.mode.IsRegular() { // which a missing file is too; reading a pipe would use it up
				stamps[secretFile{c.Name, path}] = s
			}
		}
	}
	return stamps
}

func filesOf(s swap.Source) []string {
	switch s := s.(type) {
	case source.File:
		return []string{s.Path}
	case interface{ SecretFiles() []string }: // a kubeconfig's context, or an AWS profile
		return s.SecretFiles()
	}
	return nil
}
