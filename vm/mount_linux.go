package vm

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Mounts are made by descriptor, never by path: the guest owns its home and the project, and could lay
// a symbolic link there to send a mount elsewhere.

const (
	writable    = unix.MOUNT_ATTR_NOSUID
	readOnly    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
	noDevNoExec = unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
)

// openExact opens a path that passes no link. If its last part is one, it opens the link.
func openExact(dir int, path string) (int, error) {
	for {
		fd, err := unix.Openat2(dir, path, &unix.OpenHow{
			Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// cloneMount returns a new mount of a descriptor's file or folder, not yet attached anywhere.
func cloneMount(source int, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes}); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func clonePath(dir int, path string, attributes uint64) (int, error) {
	source, err := openExact(dir, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return cloneMount(source, attributes)
}

// newFS returns a new file system, not yet attached anywhere. options are pairs of key and value,
// which is empty for a flag.
func newFS(kind string, attributes int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(config)
	for i := 0; i < len(options); i += 2 {
		if options[i+1] == "" {
			err = unix.FsconfigSetFlag(config, options[i])
		} else {
			err = unix.FsconfigSetString(config, options[i], options[i+1])
		}
		if err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes)
}

func attachMount(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// A fileStatus is the part of statx that mounting needs.
type fileStatus struct {
	kind  uint16 // one of S_IFMT
	mount uint64
	// isMountRoot says that it is the root of that mount, and not something inside it.
	isMountRoot bool
}

func statusOf(fd int) (fileStatus, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_MNT_ID, &st)
	return fileStatus{st.Mode & unix.S_IFMT, st.Mnt_id, st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0}, err
}
