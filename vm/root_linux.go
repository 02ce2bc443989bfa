package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A rootFS is the guest's file system.
type rootFS struct {
	fd   int
	home string
	// guarded has the mount that holds each guard.
	guarded map[Guard]uint64
}

// A mountStep attaches one mount.
type mountStep struct {
	path  string
	build func() (int, error)
	// optional says that the guest can do without it.
	optional bool
}

// buildRoot builds a file system in memory, mounts into it what the guest may see, and leaves the host's behind.
func buildRoot(l layout) (*rootFS, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("making mounts private: %w", err)
	}
	// On top of the old root, where it hides nothing from us: our look-ups still start below it.
	fd, err := newFS("tmpfs", writable, "mode", "0755")
	if err == nil {
		err = unix.MoveMount(fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return nil, fmt.Errorf("mounting the root: %w", err)
	}
	defer unix.Umask(unix.Umask(0o022))
	r := &rootFS{fd: fd, home: l.Home, guarded: map[Guard]uint64{}}
	if err := r.mountAll(namespaceSteps(l)); err != nil {
		return nil, err
	}
	if err := r.addLinksAndFiles(l); err != nil {
		return nil, err
	}
	err = cmp.Or(
		unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly}),
		unix.Fchdir(fd), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"),
	)
	if err != nil {
		return nil, fmt.Errorf("changing to the new root: %w", err)
	}
	if os.Geteuid() == 0 {
		return r, r.guard(rootGuards())
	}
	return r, nil
}

// mountAll runs the steps, parents before their children.
func (r *rootFS) mountAll(steps []mountStep) error {
	slices.SortStableFunc(steps, func(a, b mountStep) int { return cmp.Compare(len(a.path), len(b.path)) })
	for _, s := range steps {
		err := r.mount(s.path, s.build)
		if err != nil && !s.optional && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("mounting %s: %w", s.path, err)
		}
	}
	return nil
}

// addLinksAndFiles makes a layout's links and files.
func (r *rootFS) addLinksAndFiles(l layout) error {
	for _, link := range slices.Concat(l.Links, standardLinks) {
		if err := r.link(link); err != nil {
			return fmt.Errorf("linking %s: %w", link.Path, err)
		}
	}
	for i, f := range l.Files {
		if err := r.write(f, i); err != nil {
			return fmt.Errorf("writing %s: %w", f.Path, err)
		}
	}
	return nil
}

var standardLinks = []Link{
	{"/dev/fd", "/proc/self/fd"}, {"/dev/stdin", "fd/0"}, {"/dev/stdout", "fd/1"}, {"/dev/stderr", "fd/2"},
	{"/dev/ptmx", "pts/ptmx"}, {"/var/run", "../run"},
}

// rootGuards cover the kernel's files that user id 0 may use even without capabilities. Other users get no such guards, because a
// covered /proc keeps a sandbox inside the workspace from mounting its own.
func rootGuards() []Guard {
	var guards []Guard
	for _, name := range []string{"sys", "irq", "bus", "fs"} {
		guards = append(guards, Guard{Path: "/proc/" + name, Access: ReadOnly})
	}
	for _, name := range []string{"sysrq-trigger", "acpi", "scsi", "asound", "driver", "keys", "kpageflags", "mtrr", "dynamic_debug"} {
		guards = append(guards, Guard{Path: "/proc/" + name, Access: Hidden})
	}
	return append(guards, Guard{Path: "/sys/firmware", Access: Hidden})
}

func newMount(kind string, attributes int, options ...string) func() (int, error) {
	return func() (int, error) { return newFS(kind, attributes, options...) }
}

func bindMount(path string, attributes uint64) func() (int, error) {
	return func() (int, error) { return clonePath(unix.AT_FDCWD, path, attributes) }
}

// bindStep is the step that shows a mount.
func bindStep(m Mount) mountStep {
	if m.Writable {
		return mountStep{path: m.Path, build: bindMount(cmp.Or(m.From, m.Path), writable)}
	}
	return mountStep{path: m.Path, build: bindMount(cmp.Or(m.From, m.Path), readOnly)}
}

// namespaceSteps returns the mounts of a guest in namespaces.
func namespaceSteps(l layout) []mountStep {
	list := []mountStep{
		{path: "/proc", build: newMount("proc", writable|noDevNoExec)},
		{path: "/sys", build: newMount("sysfs", readOnly|noDevNoExec), optional: true},
		{path: "/dev/pts", build: newMount("devpts", writable, "ptmxmode", "0666", "mode", "0620")},
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		list = append(list, mountStep{path: dir, build: newMount("tmpfs", writable, "mode", "1777")})
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		list = append(list, mountStep{path: device, build: bindMount(device, readOnly)}) // which stops chmod, not writing
	}
	if l.HomeDir != "" {
		list = append(list, mountStep{path: l.Home, build: bindMount(l.HomeDir, writable)})
	}
	for _, m := range l.Mounts {
		list = append(list, bindStep(m))
	}
	return list
}

func (r *rootFS) mount(path string, build func() (int, error)) error {
	tree, err := build()
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	st, err := statusOf(tree)
	if err != nil {
		return err
	}
	target, err := r.ensure(path, st.kind == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return attachMount(tree, target)
}

// ensure opens a folder or file of the guest's, and makes it if need be.
func (r *rootFS) ensure(path string, isDir bool) (int, error) {
	fd, err := openExact(r.fd, "."+path)
	if err == nil {
		if st, err := statusOf(fd); err == nil && st.kind != unix.S_IFLNK && (st.kind == unix.S_IFDIR) == isDir {
			return fd, nil
		}
		unix.Close(fd)
	}
	err = r.create(path, func(dir int, name string) error {
		if isDir {
			return unix.Mkdirat(dir, name, 0o755)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	})
	if err != nil {
		return -1, err
	}
	return openExact(r.fd, "."+path)
}

// create makes something at a path. What the guest has left in the way in its home is moved aside.
func (r *rootFS) create(path string, build func(dir int, name string) error) error {
	dir, err := r.ensure(filepath.Dir(path), true)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := filepath.Base(path)
	if err := build(dir, name); !errors.Is(err, unix.EEXIST) || !r.inHome(dir) {
		return err
	}
	if err := unix.Renameat(dir, name, dir, name+".moved-"+strconv.FormatInt(time.Now().UnixMilli(), 36)); err != nil {
		return err
	}
	return build(dir, name)
}

// inHome reports whether a folder is part of the guest's home, and not of something that is mounted there.
func (r *rootFS) inHome(dir int) bool {
	home, err := openExact(r.fd, "."+r.home)
	if err != nil {
		return false
	}
	defer unix.Close(home)
	return sameMount(dir, home)
}

func sameMount(a, b int) bool {
	sa, err1 := statusOf(a)
	sb, err2 := statusOf(b)
	return err1 == nil && err2 == nil && sa.mount == sb.mount
}

func (r *rootFS) link(l Link) error {
	buf := make([]byte, len(l.Target)+1)
	if n, err := unix.Readlinkat(r.fd, "."+l.Path, buf); err == nil && string(buf[:n]) == l.Target {
		return nil
	}
	err := r.create(l.Path, func(dir int, name string) error { return unix.Symlinkat(l.Target, dir, name) })
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EBUSY) {
		return nil // something that was mounted has its place
	}
	return err
}

// write puts a file onto the root's own file system, and mounts it at its path if that lies in another mount.
func (r *rootFS) write(f File, number int) error {
	target, err := r.ensure(f.Path, false)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if !sameMount(target, r.fd) && !strings.HasPrefix(f.Path, verbotDir+"/") {
		copied := fmt.Sprintf("%s/files/%d", verbotDir, number)
		if err := r.write(File{copied, f.Content}, 0); err != nil {
			return err
		}
		return r.mount(f.Path, func() (int, error) { return clonePath(r.fd, "."+copied, readOnly) })
	}
	fd, err := unix.Openat(r.fd, "."+f.Path, unix.O_WRONLY|unix.O_TRUNC|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), f.Path)
	_, err = file.Write(f.Content)
	return errors.Join(err, file.Close())
}
