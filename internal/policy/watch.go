package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"
	"time"
)

// pollPeriod is how often files are looked at. Polling sees a link being swapped, and works on any file system.
const pollPeriod = 150 * time.Millisecond

// A fileStamp changes when a file does. It is zero for a missing file.
type fileStamp struct {
	inode          uint64
	size, modified int64
	mode           os.FileMode
}

func stampOf(path string) fileStamp {
	info, err := os.Stat(path)
	if err != nil {
		return fileStamp{}
	}
	return fileStamp{info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano(), info.Mode()}
}

func currentStamps(old map[string]fileStamp) map[string]fileStamp {
	now := make(map[string]fileStamp, len(old))
	for path := range old {
		now[path] = stampOf(path)
	}
	return now
}

// Watch reloads the policy whenever its files have changed and settled, until the context ends. It calls apply with each new
// policy, and reject with the reason why one cannot be used.
func (l Loader) Watch(ctx context.Context, current *Policy, apply func(*Policy), reject func(error)) {
	loaded, previous := current.stamps, current.stamps
	l.guestWritable = current.Host.Avoid // a share that is taken out of the policy stays until the next start
	l.workspaceState = current.WorkspaceState
	busy := false
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := currentStamps(loaded)
		settled := maps.Equal(now, previous)
		previous = now
		if !settled || maps.Equal(now, loaded) {
			continue
		}
		if path := findOpenForWriting(now); path != "" {
			if !busy {
				busy = true
				reject(fmt.Errorf("%s is still open for writing, so it may be half saved", path))
			}
			continue
		}
		// A policy that has been deleted must not give way to one that may allow more.
		l.Path = cmp.Or(current.Path, l.Path)
		busy = false
		next, err := l.load()
		err = cmp.Or(l.pinMissing(next), err, checkNotTruncated(current, next), l.Verify(next))
		if err == nil {
			err = l.PinNew(next)
		}
		loaded, previous = next.stamps, next.stamps
		if err != nil {
			reject(err)
			continue
		}
		apply(next)
		current = next
	}
}

// checkNotTruncated refuses a file that is a prefix of its earlier content. "allow web HOST" is valid, but may be the start of
// a line that ended in "read-only".
func checkNotTruncated(old, next *Policy) error {
	for _, before := range old.files {
		for _, after := range next.files {
			rest, isStart := strings.CutPrefix(before.content, after.content)
			if after.path == before.path && isStart && strings.TrimSpace(rest) != "" && !strings.HasSuffix(after.content, "\n") {
				return fmt.Errorf("%s stops in the middle of what it held before, so it may be half saved; "+
					"if it is whole, end it with a line break", after.path)
			}
		}
	}
	return nil
}

func findOpenForWriting(files map[string]fileStamp) string {
	for path, s := range files {
		if s != (fileStamp{}) && s.mode.IsRegular() && hasWriter(path) {
			return path
		}
	}
	return ""
}
