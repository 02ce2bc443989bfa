package seal

import (
	"encoding/binary"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A changeQueue has the changes at one path, in order. It reads inotify itself, since fsnotify cannot say that
// every change up to now has been delivered, and does not tell a rename from a new file. A nil queue stays empty.
type changeQueue struct {
	fd   int
	name string
}

// watchChanges returns nil if a path cannot be watched.
func watchChanges(path string) *changeQueue {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	queue := &changeQueue{fd, filepath.Base(path)}
	const events = unix.IN_MODIFY | unix.IN_MOVE | unix.IN_DELETE | unix.IN_EXCL_UNLINK
	if _, err := unix.InotifyAddWatch(fd, filepath.Dir(path), events); err != nil {
		queue.close()
		return nil
	}
	return queue
}

// drain returns the changes since the last call, and does not wait.
func (q *changeQueue) drain() (changes []change) {
	if q == nil {
		return nil
	}
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(q.fd, buffer)
		if err != nil {
			return changes
		}
		for events := buffer[:n]; len(events) > 0; {
			var event unix.InotifyEvent
			start, _ := binary.Decode(events, binary.NativeEndian, &event) // the kernel returns whole events
			end := start + int(event.Len)
			name := unix.ByteSliceToString(events[start:end])
			if name == q.name || event.Mask&unix.IN_Q_OVERFLOW != 0 {
				changes = append(changes, changeOf(event.Mask))
			}
			events = events[end:]
		}
	}
}

func changeOf(mask uint32) change {
	switch mask {
	case unix.IN_MODIFY:
		return written
	case unix.IN_MOVED_TO:
		return renamedOnto
	}
	return lost
}

func (q *changeQueue) close() {
	if q != nil {
		go unix.Close(q.fd) //nolint:errcheck // the kernel takes its time over that, and nothing can be lost
	}
}
