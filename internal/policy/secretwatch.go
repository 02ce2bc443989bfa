package policy

import (
	"context"
	"maps"
	"time"

	"verbot/swap"
	"verbot/swap/source"
)

const rotationPeriod = 500 * time.Millisecond

// WatchSecrets calls changed for each credential of the current policy whose files have changed and settled, until the context
// ends.
func WatchSecrets(ctx context.Context, current func() *Policy, changed func(credential string)) {
	reported := stampSecrets(current())
	ticker := time.NewTicker(rotationPeriod)
	defer ticker.Stop()
	for previous := maps.Clone(reported); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := stampSecrets(current())
		for file, s := range now {
			if before, known := reported[file]; !known {
				reported[file] = s
			} else if s != before && s == previous[file] {
				reported[file] = s
				changed(file.credential)
			}
		}
		previous = now
	}
}

type secretFile struct{ credential, path string }

func stampSecrets(p *Policy) map[secretFile]fileStamp {
	stamps := map[secretFile]fileStamp{}
	for _, c := range p.Credentials {
		for _, path := range filesOf(c.Source) {
			if s := stampOf(path); s.mode.IsRegular() { // true for a missing file too; a pipe is skipped, since reading would drain it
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
