package vm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the structures of seccomp_unotify(2), which x/sys lacks.
type (
	seccompNotif struct {
		id     uint64
		pid    uint32
		_      uint32 // flags
		number uint32
		_      uint32 // arch
		_      uint64 // instruction_pointer
		args   [6]uint64
	}
	seccompResponse struct {
		id    uint64
		value int64
		errno int32
		_     uint32 // flags
	}
	seccompAddFD struct {
		id        uint64
		_         uint32 // flags
		source    uint32
		_         uint32 // newfd
		openFlags uint32
	}
)

func seccompIoctl[T any](listener int, request uintptr, arg *T) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(unsafe.Pointer(arg)))
		switch errno {
		case 0:
			return int(result), nil
		case unix.EINTR:
		default:
			return -1, errno
		}
	}
}

// serveSetIDCalls carries out each call that rootFilter sends it. It never lets the kernel continue one, since the
// caller could change what its path leads to in between.
func serveSetIDCalls(listener int) {
	for {
		var n seccompNotif
		_, err := seccompIoctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &n)
		if errors.Is(err, unix.ENOENT) { // the caller was interrupted
			continue
		}
		if err != nil {
			os.Exit(1) // callers would wait for ever, and closing the listener would let the guest install its own
		}
		value, err := emulate(listener, n)
		response := seccompResponse{id: n.id, value: int64(value)}
		if err != nil {
			errno, _ := errors.AsType[unix.Errno](err)
			response = seccompResponse{id: n.id, errno: -int32(cmp.Or(errno, unix.EPERM))}
		}
		_, _ = seccompIoctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &response) // the caller may have been killed
	}
}

// emulate returns the result of a system call.
func emulate(listener int, n seccompNotif) (int, error) {
	s := modeSyscalls[slices.IndexFunc(modeSyscalls, func(s modeSyscall) bool { return s.number == n.number })]
	call, err := readCall(s, n)
	if err != nil {
		return 0, err
	}
	switch s.kind {
	case changesMode:
		return 0, call.chmod()
	case opensFile:
		fd, err := call.open()
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)
		add := seccompAddFD{id: n.id, source: uint32(fd), openFlags: uint32(call.flags & unix.O_CLOEXEC)}
		return seccompIoctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &add)
	default:
		return 0, unix.EPERM
	}
}

// A setIDCall is a system call of the guest's, with its arguments.
//
// Init has more rights than the caller, and /proc/self means init here. So no link of /proc's is followed but those to
// the caller's own descriptors, and nothing is opened for the caller but an ordinary file.
type setIDCall struct {
	proc  string // the caller's folder in /proc
	dir   int
	path  string
	flags int
	mode  uint32
}

func readCall(s modeSyscall, n seccompNotif) (c setIDCall, err error) {
	c = setIDCall{proc: fmt.Sprintf("/proc/%d", n.pid), dir: unix.AT_FDCWD, mode: uint32(n.args[s.mode-1]) & 0o7777}
	if s.dir != 0 {
		c.dir = int(int32(n.args[s.dir-1]))
	}
	switch {
	case s.flags != 0:
		c.flags = int(int32(n.args[s.flags-1]))
	case s.kind == opensFile: // creat
		c.flags = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	case s.path == 0: // fchmod
		c.flags = unix.AT_EMPTY_PATH
	}
	if s.path != 0 {
		c.path, err = c.readString(n.args[s.path-1])
	}
	return c, err
}

func (c setIDCall) readString(address uint64) (string, error) {
	memory, err := os.Open(c.proc + "/mem")
	if err != nil {
		return "", err
	}
	defer memory.Close()
	buf := make([]byte, unix.PathMax)
	n, _ := memory.ReadAt(buf, int64(address)) // the mapping may end soon after the string
	text, _, terminated := bytes.Cut(buf[:n], []byte{0})
	if !terminated {
		return "", unix.EFAULT
	}
	return string(text), nil
}

// descriptor opens, as a path only, what the caller has open under a number.
func (c setIDCall) descriptor(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return unix.Open(c.proc+"/cwd", unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	opened, err := unix.Open(c.proc+"/fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return opened, err
}

// openPath opens the call's path, from the caller's root or folder.
func (c setIDCall) openPath(flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	var start int
	var err error
	if c.path != "" && c.path[0] == '/' {
		how.Resolve |= unix.RESOLVE_IN_ROOT
		start, err = unix.Open(c.proc+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	} else {
		start, err = c.descriptor(c.dir)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(start)
	return unix.Openat2(start, c.path, &how)
}

// namedDescriptor reports whether the path names one of the caller's descriptors, which is how glibc's lchmod and
// virtiofsd change a mode.
func (c setIDCall) namedDescriptor() (int, bool) {
	folder, name := path.Split(c.path)
	fd, err := strconv.Atoi(name)
	if err != nil {
		return 0, false
	}
	if folder != "" {
		return fd, slices.Contains([]string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"}, folder)
	}
	dir, err := c.descriptor(c.dir) // virtiofsd holds /proc/self/fd open
	if err != nil {
		return 0, false
	}
	defer unix.Close(dir)
	return fd, isKernelFile(dir)
}

func (c setIDCall) chmodTarget() (int, error) {
	if c.path == "" && c.flags&unix.AT_EMPTY_PATH != 0 {
		return c.descriptor(c.dir)
	}
	if c.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return c.openPath(unix.O_PATH | unix.O_NOFOLLOW)
	}
	if fd, ok := c.namedDescriptor(); ok {
		return c.descriptor(fd)
	}
	return c.openPath(unix.O_PATH)
}

// chmod keeps the bits on a folder, where they only say which group new files get.
func (c setIDCall) chmod() error {
	target, err := c.chmodTarget()
	if err != nil {
		return err
	}
	defer unix.Close(target)
	st, err := statusOf(target)
	switch {
	case err != nil:
		return err
	case st.kind == unix.S_IFLNK:
		return unix.EOPNOTSUPP
	case st.kind == unix.S_IFDIR:
		return unix.Chmod(ownDescriptor(target), c.mode)
	default:
		return unix.Chmod(ownDescriptor(target), c.mode&^setIDBits)
	}
}

// open creates the file, or opens the one that is there.
func (c setIDCall) open() (int, error) {
	if c.flags&unix.O_CREAT == 0 || c.flags&unix.O_PATH != 0 {
		return -1, unix.EOPNOTSUPP // as a file system says that has no O_TMPFILE
	}
	umask, err := c.umask()
	if err != nil {
		return -1, err
	}
	fd, err := c.openPath(c.flags | unix.O_EXCL)
	if errors.Is(err, unix.EEXIST) && c.flags&unix.O_EXCL == 0 {
		return c.openExisting()
	}
	if err != nil {
		return -1, err
	}
	if err := unix.Fchmod(fd, c.mode&^setIDBits&^umask); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (c setIDCall) openExisting() (int, error) {
	target, err := c.openPath(unix.O_PATH | c.flags&unix.O_NOFOLLOW)
	if err != nil {
		return -1, err
	}
	defer unix.Close(target)
	st, err := statusOf(target)
	if err != nil || st.kind != unix.S_IFREG || isKernelFile(target) {
		return -1, unix.EPERM
	}
	return unix.Open(ownDescriptor(target), c.flags&^(unix.O_CREAT|unix.O_NOFOLLOW)|unix.O_CLOEXEC, 0)
}

func (c setIDCall) umask() (umask uint32, err error) {
	status, err := os.ReadFile(c.proc + "/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(status, []byte("\nUmask:"))
	_, err = fmt.Sscanf(string(rest), "%o", &umask)
	return umask, err
}

func ownDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// isKernelFile reports whether a file lies in /proc or /sys, where the rights of whoever opened it count.
func isKernelFile(fd int) bool {
	var fs unix.Statfs_t
	err := unix.Fstatfs(fd, &fs)
	return err != nil || fs.Type == unix.PROC_SUPER_MAGIC || fs.Type == unix.SYSFS_MAGIC
}
