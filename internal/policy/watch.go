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

// A stamp changes when a file does. It is zero for a missing file.
type stamp struct {
	inode          uint64
	size, modified int64
	mode           os.FileMode
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano(), info.Mode()}
}

func restamp(old map[string]stamp) map[string]stamp {
	now := make(map[string]stamp, len(old))
	for path := range old {
		now[path] = stampOf(path)
	}
	return now
}

// Watch loads the policy again whenever its files have changed and come to rest, until the context ends.
// It hands each new policy to apply, and the reason why one is not usable to reject.
func (l Loader) Watch(ctx context.Context, current *Policy, apply func(*Policy), reject func(error)) {
	loaded, previous := current.stamps, current.stamps
	l.mounted = current.Host.Avoid // a share that is taken out of the policy stays until the next start
	l.running = current.WorkspaceState
	busy := false
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := restamp(loaded)
		atRest := maps.Equal(now, previous)
		previous = now
		if !atRest || maps.Equal(now, loaded) {
			continue
		}
		if path := beingWritten(now); path != "" {
			if !busy {
				busy = true
				reject(fmt.Errorf("%s is still open for writing, so it may be half saved", path))
			}
			continue
		}
		// A policy that has been deleted must not give way to one that may allow more.
		l.Path, busy = cmp.Or(current.Path, l.Path), false
		next, err := l.load()
		err = cmp.Or(l.pinMissing(next), err, cutShort(current, next), l.Verify(next))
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

// cutShort notices a file that is the start of what it was. "allow web HOST" is a valid start of a line
// that ended in "read-only".
func cutShort(old, next *Policy) error {
	for _, was := range old.files {
		for _, is := range next.files {
			rest, isStart := strings.CutPrefix(was.content, is.content)
			if is.path == was.path && isStart && strings.TrimSpace(rest) != "" && !strings.HasSuffix(is.content, "\n") {
				return fmt.Errorf("%s stops in the middle of what it held before, so it may be half saved; "+
					"if it is whole, end it with a line break", is.path)
			}
		}
	}
	return nil
}

func beingWritten(files map[string]stamp) string {
	for path, s := range files {
		if s != (stamp{}) && s.mode.IsRegular() && hasWriter(path) {
			return path
		}
	}
	return ""
}
